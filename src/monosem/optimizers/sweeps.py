"""The candidates of B.3's sweeps, and the rule that chooses among them."""

from collections.abc import Iterable, Mapping, Sequence
from math import ceil
from typing import NamedTuple

import pandas as pd
from jaxtyping import Float
from torch import Tensor

from monosem.cohorts.study import Field
from monosem.optimizers.train import feature_umap
from monosem.settings import ConstraintSettings, FourLambdas, OptimizerSettings

TERMS = ("log_ris", "log_ros", "density", "similarity")


class Candidate(NamedTuple):
    """How to train once, and the change of settings that asks for it."""

    settings: OptimizerSettings
    change: str
    constrained: bool = False

    @property
    def how(self) -> tuple[OptimizerSettings, bool]:
        """All that decides its training."""
        return self.settings, self.constrained


def rate_candidates(base: OptimizerSettings, rates: Iterable[float]) -> dict[str, Candidate]:
    """The grid and the rate of `base`, from the highest down."""
    return {
        f"{rate:g}": Candidate(
            base.model_copy(update={"learning_rate": rate}), f"optimizer.learning_rate={rate:g}"
        )
        for rate in sorted({*rates, base.learning_rate}, reverse=True)
    }


def lambda_candidates(base: OptimizerSettings, grid: Iterable[FourLambdas]) -> dict[str, Candidate]:
    """The weights of `base`, then the grid."""
    own, candidates = base.lambdas.model_dump(exclude={"umap"}), {}
    for four in [tuple(own.values()), *grid]:
        weights = dict(zip(own, four, strict=True))
        settings = base.model_copy(update={"lambdas": base.lambdas.model_copy(update=weights)})
        change = " ".join(f"optimizer.lambdas.{term}={value:g}" for term, value in weights.items())
        candidates[f"({', '.join(f'{value:g}' for value in four)})"] = Candidate(settings, change)
    return candidates


def group_candidates(
    base: OptimizerSettings, grid: Iterable[int], patients: int
) -> dict[str, Candidate]:
    """No UMAP, the grid and the whole cohort. Sizes that give the same groups are one candidate."""
    names = {count: f"{count}× batch" for count in sorted({*grid, base.umap.batches})}
    alike: dict[int, list[int]] = {}
    for count in names:
        alike.setdefault(ceil(patients / (count * base.batch_size)), []).append(count)
    alike.setdefault(1, [])
    candidates = {"no UMAP": Candidate(base, "optimizer.lambdas.umap=0")}
    for groups, counts in alike.items():
        label = " = ".join([names[count] for count in counts] + ["whole cohort"] * (groups == 1))
        options = counts or [ceil(patients / base.batch_size)]
        batches = base.umap.batches if base.umap.batches in options else options[0]
        umap = base.umap.model_copy(update={"batches": batches})
        candidates[f"{label} ({ceil(patients / groups)})"] = Candidate(
            base.model_copy(update={"umap": umap}), f"optimizer.umap.batches={batches}", True
        )
    return candidates


def standings(curves: pd.DataFrame, terms: Iterable[str] = TERMS) -> pd.DataFrame:
    """Each candidate's last terms on validation patients, its mean rank, and which is chosen.

    No λ enters. A constant would win on every term but similarity, so a candidate is ranked only
    if it is nearer to the average than a constant can be. Ties go to the nearest.
    """
    held_out = curves[(curves.part == "validation") & (curves.step == curves.step.max())]
    last = held_out.pivot(index="candidate", columns="metric", values="value")
    last = last.loc[held_out.candidate.unique(), list(terms)].rename_axis(columns=None)
    eligible = last.similarity < 1
    last["rank"] = last[eligible].rank(na_option="bottom").mean(axis=1)
    best = last.sort_values(["rank", "similarity"], kind="stable").index[0]
    return last.assign(chosen=last.index == best, n=held_out.n.iloc[0]).reset_index()


def constraint_layouts(
    scores: Mapping[str, Float[Tensor, "patients fields"]],
    patients: Sequence[str],
    fields: Sequence[Field],
    settings: ConstraintSettings,
) -> pd.DataFrame:
    """Where the constraint's UMAP puts each patient, for each candidate and field."""
    rows = [
        (label, field.subgroup, field.name, patient, *u)
        for label, phi in scores.items()
        for field, layout in zip(fields, feature_umap(phi, settings).tolist(), strict=True)
        for patient, u in zip(patients, layout, strict=True)
    ]
    return pd.DataFrame(rows, columns=["panel", "subgroup", "field", "patient", "u1", "u2"])
