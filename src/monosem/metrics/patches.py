"""How well a map of an image's patches foretells what filling them in does to the classifier."""

import math
from collections.abc import Callable

import torch
from jaxtyping import Bool, Float
from scipy import stats
from torch import Tensor

from monosem.attribution.image_maps import Map
from monosem.classifier.vision import ImageClassifier
from monosem.devices import mixed_precision

GROUPS = 10
Masks = Bool[Tensor, "n patches"]
Probability = Callable[[Masks], Float[Tensor, " n"]]  # of one class, with those patches filled


class FilledImage:
    """A class's probability when patches take the image's mean colour. Answers are kept."""

    def __init__(
        self,
        classifier: ImageClassifier,
        pixels: Float[Tensor, "3 size size"],
        target: int,
        bfloat16: bool,
    ) -> None:
        self.classifier, self.pixels, self.target = classifier, pixels, target
        self.bfloat16 = bfloat16
        self.known: dict[bytes, float] = {}

    def __call__(self, masks: Masks) -> Float[Tensor, " n"]:
        keys = [mask.numpy().tobytes() for mask in masks]
        if new := {k: mask for k, mask in zip(keys, masks, strict=True) if k not in self.known}:
            parts = torch.stack(list(new.values())).split(self.classifier.per_pass)
            self.known.update(zip(new, torch.cat([*map(self._ask, parts)]).tolist(), strict=True))
        return torch.tensor([self.known[key] for key in keys], dtype=torch.float64)

    @torch.no_grad()
    def _ask(self, masks: Masks) -> Float[Tensor, " n"]:
        side, device = self.classifier.side, self.pixels.device
        wide = self.pixels.shape[-1] // side
        filled = masks.view(-1, 1, side, side).repeat_interleave(wide, 2).repeat_interleave(wide, 3)
        images = torch.where(filled.to(device), self.pixels.mean((1, 2), True), self.pixels)
        with (
            mixed_precision(device) if self.bfloat16 else torch.autocast(device.type, enabled=False)
        ):
            logits = self.classifier(images)
        return logits.cpu().double().softmax(-1)[:, self.target]


def ranked_groups(attribution: Map) -> Masks:
    """Ten groups of patches, the most relevant first. Their sizes differ by one at most."""
    order = attribution.argsort(descending=True, stable=True)
    return torch.stack(
        [torch.isin(torch.arange(len(order)), g) for g in order.tensor_split(GROUPS)]
    )


def saco(attribution: Map, probability: Probability) -> float:
    """Σ e_ij (S_i − S_j) / Σ |S_i − S_j| over i < j: 1 if groups matter in the map's order."""
    groups = ranked_groups(attribution)
    total, left = groups.double() @ attribution.double(), probability(groups)
    if left.min() == left.max():  # every pair would tie, and a tie counts as right
        return math.nan
    i, j = torch.triu_indices(GROUPS, GROUPS, 1)
    gaps = total[i] - total[j]
    return float(torch.where(left[i] <= left[j], gaps, -gaps).sum() / gaps.abs().sum())


def pixel_flipping(attribution: Map, probability: Probability) -> float:
    """The area under p / p₀ against the share of patches filled, the most relevant first."""
    groups = ranked_groups(attribution)
    filled = torch.cat([torch.zeros_like(groups[:1]), groups.cumsum(0).bool()])
    left = probability(filled)
    return float(torch.trapezoid(left / left[0], filled.double().mean(1)))


def random_sets(patches: int, count: int, seed: int) -> Masks:
    """Sets that each hold a random quarter of the patches."""
    draws = torch.rand(count, patches, generator=torch.Generator().manual_seed(seed))
    return draws.argsort(1) < patches // 4


def faithfulness_correlation(attribution: Map, probability: Probability, sets: Masks) -> float:
    """Spearman's correlation, across sets, of their attribution with the drop that they cause."""
    total, drop = (sets.double() @ attribution.double()), -probability(sets)
    if attribution.min() == attribution.max() or drop.min() == drop.max():
        return math.nan
    return float(stats.spearmanr(total, drop).statistic)
