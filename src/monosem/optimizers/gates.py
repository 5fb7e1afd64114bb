"""Choosing a gate's layers, base and form on validation images, one choice at a time."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, replace

import pandas as pd

from monosem.attribution.image_maps import Recipe
from monosem.metrics.patch_scores import METRICS, Probe, score_maps
from monosem.progress import progress


class Search:
    """Candidates on the validation images, with a record of every choice."""

    def __init__(self, probes: Iterable[Probe]) -> None:
        self.probes = list(probes)
        self._records: list[pd.DataFrame] = []

    @property
    def record(self) -> pd.DataFrame:
        """A row for each stage, candidate, image and metric."""
        return pd.concat(self._records, ignore_index=True)

    def rank(
        self, stage: str, candidates: Sequence[Recipe], metrics: Collection[str] = METRICS
    ) -> list[Recipe]:
        """The candidates by their mean rank over the metrics. The earlier one wins a tie."""
        recipes = dict(enumerate(dict.fromkeys(candidates)))
        scores = score_maps(progress(self.probes, stage), recipes, metrics)
        gains = scores.value.where(scores.metric != "pixel_flipping", -scores.value)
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
        best = [r.layers[0] for r in self.rank(f"{stage}, single", singles, ["correlation"])]
        return self.choose(stage, recipe, layers=[tuple(sorted(best[:n])) for n in (1, 2, 3, None)])

    def refer(self, stage: str, recipe: Recipe) -> None:
        """Record a recipe beside a stage's candidates, without its being one."""
        self._keep(stage, {0: recipe}, score_maps(self.probes, {0: recipe}), None)

    def _keep(
        self, stage: str, recipes: dict[int, Recipe], scores: pd.DataFrame, chosen: int | None
    ) -> None:
        about = pd.DataFrame([asdict(r) | {"layers": str([*r.layers])} for r in recipes.values()])
        about = about.assign(stage=stage, chosen=about.index == chosen)
        self._records.append(scores.join(about, on="method").drop(columns="method"))
