"""Checks of field scores that no explainer was trained for."""

import torch
from jaxtyping import Bool, Float
from scipy.stats import rankdata
from torch import Tensor

from monosem.metrics.faithfulness import pearson

Fields = Float[Tensor, "patients fields"]


def share_on(phi: Fields, chosen: Bool[Tensor, " fields"]) -> Float[Tensor, " patients"]:
    """The chosen fields' part of the absolute attribution."""
    return phi[:, chosen].abs().sum(1) / phi.abs().sum(1)


def rank_similarity(phi: Fields, other: Fields) -> Float[Tensor, " patients"]:
    """|Spearman's ρ|. The sign is dropped, since two models may predict opposite classes."""
    first, second = (torch.from_numpy(rankdata(v.numpy(), axis=1)) for v in (phi, other))
    return pearson(first, second).abs()


def retest_change(
    phi: Fields, again: Fields, unchanged: Bool[Tensor, "patients fields"]
) -> Float[Tensor, " patients"]:
    """‖φ − φ′‖ / ‖φ‖, where the numerator leaves out the retested field, which should move."""
    return ((phi - again) * unchanged).norm(dim=1) / phi.norm(dim=1)
