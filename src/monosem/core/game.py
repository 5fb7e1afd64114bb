"""What does the model say when only some parts of its input are kept?

A game answers that for one input. Its units are fields or patches, and it decides what stands in
for those that go. Everything else here holds for any game, with any number of units.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy
import torch
from jaxtyping import Bool, Float
from torch import Tensor

Masks = Bool[Tensor, "... units"]
ByClass = Float[Tensor, "... classes"]


def log_odds(logits: ByClass, target: int) -> Float[Tensor, "..."]:
    """log p / (1 − p) of one class: the quantity that every method explains."""
    others = [c for c in range(logits.shape[-1]) if c != target]
    return logits[..., target] - logits[..., others].logsumexp(-1)


def all_log_odds(logits: ByClass) -> ByClass:
    """The log-odds of each class."""
    return torch.stack([log_odds(logits, c) for c in range(logits.shape[-1])], -1)


class Game(ABC):
    """The model reads each distinct input once, so a change of nothing has an effect of zero."""

    def __init__(self, units: int) -> None:
        self.units, self.known = units, dict[tuple[Any, ...], Tensor]()

    def inputs(self, kept: Bool[Tensor, "n units"]) -> list[tuple[Any, ...]]:
        """What tells one input from another: the mask, unless the game knows better."""
        return list(map(tuple, kept.tolist()))

    @abstractmethod
    def answer(self, inputs: list[tuple[Any, ...]]) -> ByClass:
        """The model's logits."""

    @torch.no_grad()
    def __call__(self, kept: Masks) -> ByClass:
        """The logits when only these units are kept, on the CPU."""
        inputs = self.inputs(kept.reshape(-1, self.units))
        if new := [one for one in dict.fromkeys(inputs) if one not in self.known]:
            self.known.update(zip(new, self.answer(new).cpu(), strict=True))
        return torch.stack([self.known[one] for one in inputs]).view(*kept.shape[:-1], -1)


def falls(game: Game, removed: Bool[Tensor, "n units"]) -> Float[Tensor, "n classes"]:
    """f(all) − f(all but S), in log-odds, for each subset S."""
    odds = all_log_odds(game(~torch.cat([removed.new_zeros(1, game.units), removed])))
    return odds[0] - odds[1:]


def single_falls(game: Game) -> Float[Tensor, "units classes"]:
    """Occlusion: the fall when one unit alone goes."""
    return falls(game, torch.eye(game.units, dtype=torch.bool))


def shapley_gains(game: Game, draws: torch.Generator) -> Float[Tensor, "units classes"]:
    """Each unit's gain as they join in one random order. Its mean over orders is Shapley's."""
    place = torch.randperm(game.units, generator=draws).argsort()
    return all_log_odds(game(place < torch.arange(game.units + 1)[:, None])).diff(dim=0)[place]


def regression(
    game: Game, target: int, passes: int, share: float, draws: np.random.Generator
) -> Float[Tensor, " units"]:
    """The slopes of a ridge regression of the fall on which units went, in at most `passes` passes.

    Each unit goes with probability `share`: were all subsets of one size, a shift of every score
    could not be told from the intercept. Leaving one out chooses the penalty.
    """
    from sklearn.linear_model import RidgeCV  # a second to import

    removed = torch.from_numpy(draws.random((passes, game.units)) < share)
    removed[0] = False  # the whole input is read anyway
    drops = falls(game, removed)[:, target]
    fitted = RidgeCV(np.logspace(-3, 3, 13)).fit(removed.double().numpy(), drops.double().numpy())
    return torch.from_numpy(fitted.coef_).to(drops.dtype)


def random_subsets(count: int, units: int, share: float, draws: np.random.Generator) -> Masks:
    """Subsets of one size."""
    chosen = np.arange(units) < max(1, round(share * units))
    return torch.from_numpy(draws.permuted(np.tile(chosen, (count, 1)), axis=1))


def highest(scores: Float[Tensor, "... units"], counts: Sequence[int]) -> Masks:
    """For each count, that many of the units with the highest scores."""
    rank = scores.argsort(dim=-1, descending=True, stable=True).argsort(dim=-1)
    return rank[..., None, :] < torch.tensor(counts)[:, None]


def deletion_curve(
    game: Game, scores: Float[Tensor, "... units"], counts: Sequence[int], insert: bool = False
) -> Float[Tensor, "... counts classes"]:
    """The probabilities as the highest-scored units go or, to `insert`, as they come back."""
    return game(highest(scores, counts) == insert).softmax(-1)


def area(curves: Float[Tensor, "... counts"], counts: Sequence[int]) -> Float[Tensor, "..."]:
    """The area under a curve, with the share of units running from 0 to 1."""
    return torch.trapezoid(curves, curves.new_tensor(counts) / counts[-1])


def pearson(a: Float[Tensor, "... n"], b: Float[Tensor, "... n"]) -> Float[Tensor, "..."]:
    """The correlation along the last axis, and NaN where either side is constant."""
    constant = (a == a[..., :1]).all(-1) | (b == b[..., :1]).all(-1)
    a, b = a - a.mean(-1, keepdim=True), b - b.mean(-1, keepdim=True)
    return ((a * b).sum(-1) / (a.norm(dim=-1) * b.norm(dim=-1))).masked_fill(constant, torch.nan)


def spearman(a: Float[Tensor, "... n"], b: Float[Tensor, "... n"]) -> Float[Tensor, "..."]:
    """The same, of the ranks."""
    return pearson(*(torch.from_numpy(scipy.stats.rankdata(v.numpy(), axis=-1)) for v in (a, b)))


def faithfulness(
    phi: Float[Tensor, "... units"],
    subsets: Bool[Tensor, "... n units"],
    drops: Float[Tensor, "... n"],
    by_rank: bool = False,
) -> Float[Tensor, "..."]:
    """The correlation, across subsets, of the summed scores with the drop. Padding is in none."""
    return (spearman if by_rank else pearson)((subsets * phi[..., None, :]).sum(-1), drops)
