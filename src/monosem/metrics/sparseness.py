"""How few entries carry an explanation."""

import torch
from jaxtyping import Float
from torch import Tensor


def gini(scores: Float[Tensor, "... entries"]) -> Float[Tensor, "..."]:
    """Eq. 9: 0 when all entries weigh the same, near 1 when one holds everything."""
    v = scores.abs().sort(-1).values
    d = v.shape[-1]
    k = torch.arange(1, d + 1, device=v.device, dtype=v.dtype)
    return 1 - 2 * (v * (d - k + 0.5) / d).sum(-1) / v.sum(-1)
