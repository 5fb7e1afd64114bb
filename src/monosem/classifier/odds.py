"""The quantity that every method explains."""

import torch
from jaxtyping import Float
from torch import Tensor


def log_odds(logits: Float[Tensor, "... classes"], target: int) -> Float[Tensor, "..."]:
    """log p / (1 − p) of one class."""
    others = [c for c in range(logits.shape[-1]) if c != target]
    return logits[..., target] - logits[..., others].logsumexp(-1)


def all_log_odds(logits: Float[Tensor, "... classes"]) -> Float[Tensor, "... classes"]:
    """The log-odds of each class."""
    return torch.stack([log_odds(logits, c) for c in range(logits.shape[-1])], -1)
