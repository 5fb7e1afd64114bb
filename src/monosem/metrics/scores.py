"""The metrics of explanations, and their tidy tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from monosem.attribution.explanations import Explanations, Scores
from monosem.errors import UserError
from monosem.metrics.faithfulness import Swaps
from monosem.stats import Key, Metric

Points = Float[Tensor, "... points entries"]  # the patient, then their neighbours


def gini(
    scores: Float[Tensor, "... entries"], present: Tensor | None = None
) -> Float[Tensor, "..."]:
    """Eq. 9: 0 when all entries weigh the same, near 1 when one holds everything.

    Entries that are not `present` are padding, and score zero.
    """
    v = scores.abs().sort(-1).values
    d = v.shape[-1] if present is None else present.sum(-1, keepdim=True)
    above = torch.arange(v.shape[-1] - 1, -1, -1, device=v.device, dtype=v.dtype)  # d − k
    return 1 - 2 * (v * (above + 0.5) / d).sum(-1) / v.sum(-1)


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


@dataclass(frozen=True)
class Judged:
    """One method's explanations of a group. A metric takes this, and gives a value a patient."""

    explained: Explanations
    tokens: Scores
    swaps: Swaps | None = None

    @cached_property
    def around(self) -> Float[Tensor, "patients points fields"]:
        """The field scores of each patient and then of their neighbours."""
        return self.explained.by_field(self.tokens)

    @property
    def phi(self) -> Float[Tensor, "patients fields"]:
        """The field scores of the patients alone."""
        return self.around[:, 0]


METRICS = {
    "gini": Metric(lambda e: gini(e.phi, e.explained.has_field)),
    "ris": Metric(lambda e: ris(e.around, e.explained.distance, e.explained.logits), "lower", True),
    "ros": Metric(lambda e: ros(e.around, e.explained.logits), "lower", logged=True),
    "token_gini": Metric(lambda e: gini(e.tokens[:, 0], e.explained.field >= 0), decides=False),
    "faithfulness": Metric(lambda e: e.swaps.faithfulness(e.phi)),
}


def paper_metrics(explained: Explanations, scores: Scores) -> dict[str, Tensor]:
    """Gini, RIS and ROS over fields, for each patient."""
    judged = Judged(explained, scores)
    return {name: METRICS[name](judged) for name in ("gini", "ris", "ros")}


def score_table(
    explained: Explanations, labels: pd.Series, swaps: Swaps, metrics: Mapping[str, Any] = METRICS
) -> pd.DataFrame:
    """A row for each patient, method, route and metric. An undefined value stays as NaN."""
    judged = {key: Judged(explained, scores, swaps) for key, scores in explained.scores.items()}
    values = {key: {name: m(own) for name, m in metrics.items()} for key, own in judged.items()}
    return patient_rows(labels[list(explained.patients)], values)


def most_faithful(scores: pd.DataFrame) -> pd.DataFrame:
    """Each trial's explanations with their mean faithfulness, from the highest down."""
    own = scores[scores.metric == "faithfulness"]
    each = own.groupby(["seed", "task", "method", "route"], sort=False).value
    means = each.agg(value="mean", n="count").reset_index()
    return means.sort_values("value", ascending=False, kind="stable")


def patient_rows(labels: pd.Series, values: Mapping[Key, Mapping[str, Any]]) -> pd.DataFrame:
    """Each explanation's metrics for the patients of `labels`, in the layout of scores.csv."""
    tables = []
    for (method, route), metrics in values.items():
        for metric, found in metrics.items():
            if np.shape(found) != labels.shape:
                raise UserError(
                    f"The metric {metric!r} returned shape {tuple(np.shape(found))}. It must "
                    f"return one value for each of the {len(labels)} patients."
                )
            keys = {"class": labels.to_numpy(), "patient": labels.index}
            keys |= {"method": method, "route": route, "metric": metric}
            tables.append(pd.DataFrame(keys | {"value": np.asarray(found)}))
    return pd.concat(tables, ignore_index=True)
