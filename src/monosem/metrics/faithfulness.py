"""Whether an explanation predicts what the classifier does when fields are swapped."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from monosem.tensors import load_tensors, save_tensors


@dataclass(frozen=True)
class Swaps:
    """The fall in log-odds when a subset of a patient's fields takes a donor's values."""

    subsets: Bool[Tensor, "patients subsets fields"]
    drops: Float[Tensor, "patients subsets donors"]

    def rows(self, rows: np.ndarray) -> "Swaps":
        """Some of the patients."""
        return Swaps(self.subsets[rows], self.drops[rows])

    def save(self, path: Path) -> None:
        """Both tensors in one file."""
        save_tensors(path, vars(self))

    @classmethod
    def load(cls, path: Path) -> "Swaps":
        """What `save` wrote."""
        return cls(**load_tensors(path)[0])


def pearson(a: Float[Tensor, "... n"], b: Float[Tensor, "... n"]) -> Float[Tensor, "..."]:
    """The correlation along the last axis, and NaN where either side is constant."""
    constant = (a == a[..., :1]).all(-1) | (b == b[..., :1]).all(-1)
    a, b = a - a.mean(-1, keepdim=True), b - b.mean(-1, keepdim=True)
    return ((a * b).sum(-1) / (a.norm(dim=-1) * b.norm(dim=-1))).masked_fill(constant, torch.nan)


def faithfulness(phi: Float[Tensor, "patients fields"], swaps: Swaps) -> Float[Tensor, " patients"]:
    """The correlation, across subsets, of the mean drop with the subset's summed attribution."""
    return pearson((swaps.subsets * phi[:, None]).sum(-1), swaps.drops.mean(-1))


def noise_ceiling(swaps: Swaps) -> Float[Tensor, " patients"]:
    """The faithfulness that a perfect explanation can expect, given the donors' noise.

    With r the correlation of two halves of the donors, the mean of all has reliability
    2r / (1 + r) (Spearman–Brown), and the truth correlates with it by the square root of that.
    """
    first, second = swaps.drops.tensor_split(2, dim=-1)
    r = pearson(first.mean(-1), second.mean(-1)).clamp(min=0)
    return (2 * r / (1 + r)).sqrt()
