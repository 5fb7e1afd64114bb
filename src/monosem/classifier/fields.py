"""From one value a token to one a field."""

import torch
from jaxtyping import Float, Int
from torch import Tensor


def field_means(
    per_token: Float[Tensor, "... tokens units"], field: Int[Tensor, " tokens"], fields: int
) -> Float[Tensor, "... fields units"]:
    """The mean over each field's span, for one record."""
    spans = (field == torch.arange(fields, device=field.device)[:, None]).to(per_token.dtype)
    return (spans / spans.sum(1, keepdim=True).clamp(min=1)) @ per_token
