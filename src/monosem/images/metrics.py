"""How well a map foretells what filling patches does, and the search for the best gate."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from typing import Any

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from monosem.core.devices import mixed_precision
from monosem.core.game import Game, Masks, area, deletion_curve, faithfulness, highest
from monosem.core.progress import progress
from monosem.core.seeds import derive
from monosem.images.classifier import ImageClassifier, Pixels
from monosem.images.maps import Map, Recipe, Subject
from monosem.settings import ImageSettings
from monosem.stats import Metrics

GROUPS = 10


class Filling(Game):
    """Patches that go take the image's mean colour."""

    def __init__(self, classifier: ImageClassifier, pixels: Pixels, bfloat16: bool) -> None:
        super().__init__(classifier.side**2)
        self.classifier, self.pixels, self.bfloat16 = classifier, pixels, bfloat16

    def answer(self, inputs: list[tuple[bool, ...]]) -> Float[Tensor, "n classes"]:
        side, device, logits = self.classifier.side, self.pixels.device, []
        wide, mean = self.pixels.shape[-1] // side, self.pixels.mean((1, 2), keepdim=True)
        masks = torch.tensor(inputs, device=device).view(-1, 1, side, side)
        for part in masks.split(self.classifier.per_pass):
            kept = part.repeat_interleave(wide, 2).repeat_interleave(wide, 3)
            with mixed_precision(device) if self.bfloat16 else nullcontext():
                logits.append(self.classifier(self.pixels.where(kept, mean)))
        return torch.cat(logits).cpu().double()


@dataclass(frozen=True)
class Probe:
    """One image under test. All its maps meet the same random sets, and share the answers."""

    game: Game
    target: int  # the class that was first predicted
    sets: Masks

    def probability(self, filled: Masks) -> Float[Tensor, " n"]:
        """p, with these patches filled."""
        return self.game(~filled).softmax(-1)[:, self.target]

    @property
    def counts(self) -> list[int]:
        """The patches in the first 0, 1, … of ten groups, whose sizes differ by one at most."""
        sizes = map(len, torch.arange(self.game.units).tensor_split(GROUPS))
        return list(accumulate(sizes, initial=0))


def saco(attribution: Map, probe: Probe) -> float:
    """Σ e_ij (S_i − S_j) / Σ |S_i − S_j| over i < j: 1 if groups matter in the map's order."""
    groups = highest(attribution, probe.counts).diff(dim=0)
    total, left = groups.double() @ attribution.double(), probe.probability(groups)
    if left.min() == left.max():  # every pair would tie, and a tie counts as right
        return math.nan
    i, j = torch.triu_indices(GROUPS, GROUPS, 1)
    gaps = total[i] - total[j]
    return float(torch.where(left[i] <= left[j], gaps, -gaps).sum() / gaps.abs().sum())


def faithfulness_correlation(attribution: Map, probe: Probe) -> float:
    """Spearman's correlation, across sets, of their attribution with the drop that they cause."""
    if attribution.min() == attribution.max():
        return math.nan
    drops = -probe.probability(probe.sets)
    return float(faithfulness(attribution.double(), probe.sets, drops, by_rank=True))


def pixel_flipping(attribution: Map, probe: Probe) -> float:
    """The area under p / p₀ against the share of patches filled, the most relevant first."""
    left = deletion_curve(probe.game, attribution, probe.counts)[:, probe.target]
    return float(area(left / left[0], probe.counts))


Probed = tuple[str, Subject, Probe]


def random_sets(patches: int, count: int, seed: int) -> Masks:
    """Sets that each hold a random quarter of the patches."""
    draws = torch.rand(count, patches, generator=torch.Generator().manual_seed(seed))
    return draws.argsort(1) < patches // 4


def probed(subjects: Iterable[tuple[str, Subject]], settings: ImageSettings) -> Iterator[Probed]:
    """Each image with its probe."""
    for name, subject in subjects:
        game = Filling(subject.classifier, subject.pixels, settings.bfloat16)
        sets = random_sets(game.units, settings.sets, derive(subject.seed, "sets"))
        yield name, subject, Probe(game, subject.backward().target, sets)


def score_maps(
    images: Iterable[Probed],
    methods: Mapping[Any, Callable[[Subject], Map]],
    metrics: Metrics,
) -> pd.DataFrame:
    """A row for each image, method and metric."""
    rows = []
    for image, subject, probe in images:
        for method, attribution in {name: m(subject) for name, m in methods.items()}.items():
            rows += [(image, method, name, m(attribution, probe)) for name, m in metrics.items()]
    return pd.DataFrame(rows, columns=["image", "method", "metric", "value"])


class Search:
    """Candidates on the validation images, with a record of every choice."""

    def __init__(self, probes: Iterable[Probed], metrics: Metrics) -> None:
        self.probes, self.metrics = list(probes), metrics
        self._records: dict[tuple[str, bool], pd.DataFrame] = {}

    @property
    def record(self) -> pd.DataFrame:
        """A row for each stage, candidate, image and metric."""
        return pd.concat(self._records.values(), ignore_index=True)

    def rank(
        self, stage: str, candidates: Sequence[Recipe], only: str | None = None
    ) -> list[Recipe]:
        """The candidates by their mean rank over the metrics. The earlier one wins a tie."""
        metrics = {only: self.metrics[only]} if only else self.metrics
        recipes = dict(enumerate(dict.fromkeys(candidates)))
        scores = score_maps(progress(self.probes, stage), recipes, metrics)
        gains = scores.value * scores.metric.map({name: m.sign for name, m in metrics.items()})
        means = gains.groupby([scores.method, scores.metric]).mean().unstack()
        ranks = means.rank(ascending=False, na_option="bottom").mean(axis=1)
        order = ranks.sort_values(kind="stable").index
        self._keep(stage, recipes, scores, order[0])
        return [recipes[i] for i in order]

    def choose(self, stage: str, recipe: Recipe, **options: Iterable[object]) -> Recipe:
        """The best of a recipe's variations in one field, and of the recipe itself."""
        ((field, values),) = options.items()
        changed = [replace(recipe, **{field: value}) for value in values]  # type: ignore[arg-type]
        return self.rank(stage, changed + [recipe])[0]

    def choose_layers(self, stage: str, recipe: Recipe, layers: Sequence[int]) -> Recipe:
        """Section D: rank single layers by faithfulness correlation, which needs no new pass.

        Then choose among the best one, two and three, all of them, and the recipe's own.
        """
        singles = [replace(recipe, layers=(layer,)) for layer in layers]
        best = [r.layers[0] for r in self.rank(f"{stage}, single", singles, "correlation")]
        return self.choose(stage, recipe, layers=[tuple(sorted(best[:n])) for n in (1, 2, 3, None)])

    def refer(self, stage: str, recipe: Recipe) -> None:
        """Record a recipe beside a stage's candidates, without its being one."""
        self._keep(stage, {0: recipe}, score_maps(self.probes, {0: recipe}, self.metrics), None)

    def _keep(
        self, stage: str, recipes: dict[int, Recipe], scores: pd.DataFrame, chosen: int | None
    ) -> None:
        about = pd.DataFrame([asdict(r) | {"layers": str([*r.layers])} for r in recipes.values()])
        about = about.assign(stage=stage, chosen=about.index == chosen)
        self._records[stage, chosen is None] = scores.join(about, on="method").drop(
            columns="method"
        )
