"""How far an explanation moves when its input barely does."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor

Points = Float[Tensor, "... points entries"]  # the patient, then their neighbours


def relative_change(points: Points) -> Float[Tensor, "... neighbours"]:
    """‖v − v′‖ / ‖v‖ for each neighbour."""
    own = points[..., :1, :]
    return (points[..., 1:, :] - own).norm(dim=-1) / own.norm(dim=-1)


def same_prediction(logits: Points) -> Bool[Tensor, "... neighbours"]:
    """The neighbours that count."""
    predicted = logits.argmax(-1)
    return predicted[..., 1:] == predicted[..., :1]


def ris(
    phi: Points, distance: Float[Tensor, "... neighbours"], logits: Points
) -> Float[Tensor, "..."]:
    """Eq. 7: the largest relative change of φ for a relative change of x. NaN if undefined."""
    kept = same_prediction(logits)
    worst = torch.where(kept, relative_change(phi) / distance, -torch.inf).amax(-1)
    return torch.where(worst.isfinite(), worst, torch.nan)


def ros(phi: Points, logits: Points) -> Float[Tensor, "..."]:
    """Eq. 8: the same, for a relative change of the logits."""
    return ris(phi, relative_change(logits), logits)
