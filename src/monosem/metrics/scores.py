"""Every metric of every explanation, as tidy tables."""

from collections.abc import Mapping

import pandas as pd
import torch

from monosem.attribution.explanations import Explanations, Key, Scores
from monosem.classifier.odds import log_odds
from monosem.metrics.faithfulness import Swaps, faithfulness, pearson
from monosem.metrics.sparseness import gini
from monosem.metrics.stability import ris, ros


def paper_metrics(explained: Explanations, scores: Scores) -> dict[str, torch.Tensor]:
    """Gini, RIS and ROS over fields, for each patient."""
    phi = explained.by_field(scores)
    return {
        "gini": gini(phi[:, 0]),
        "ris": ris(phi, explained.distance, explained.logits),
        "ros": ros(phi, explained.logits),
    }


def score_table(
    explained: Explanations, labels: pd.Series, swaps: Swaps, **where: object
) -> pd.DataFrame:
    """A row for each patient, method, route and metric. An undefined value stays as NaN."""
    labels, content = labels[list(explained.patients)], explained.field >= 0
    tables = []
    for key, scores in explained.scores.items():
        own = zip(scores[:, 0], content, strict=True)
        metrics = paper_metrics(explained, scores) | {
            "token_gini": torch.stack([gini(row[kept]) for row, kept in own]),
            "faithfulness": faithfulness(explained.by_field(scores)[:, 0], swaps),
        }
        tables.append(patient_rows(labels, key, metrics, **where))
    return pd.concat(tables, ignore_index=True)


def patient_rows(
    labels: pd.Series, key: Key, metrics: Mapping[str, torch.Tensor], **where: object
) -> pd.DataFrame:
    """One explanation's metrics for the patients of `labels`, in the layout of scores.csv."""
    keys = where | {"class": labels.to_numpy(), "patient": labels.index}
    keys |= {"method": key[0], "route": key[1]}
    return pd.concat(
        pd.DataFrame(keys | {"metric": metric, "value": values.numpy()})
        for metric, values in metrics.items()
    )


def as_chosen(scores: pd.DataFrame, choice: pd.DataFrame) -> pd.DataFrame:
    """The rows of the method and route that each trial chose, under the route `chosen`."""
    return scores.merge(choice[["seed", "task", "method", "route"]]).assign(route="chosen")


def agreement(explained: Explanations, route: str) -> pd.DataFrame:
    """The mean over patients of the correlation between two methods' field scores."""
    own = {m: s for (m, by), s in explained.scores.items() if by == route}
    phi = torch.stack([explained.by_field(scores)[:, 0] for scores in own.values()])
    r = pearson(phi[:, None], phi[None]).mean(-1)
    return pd.DataFrame(r.numpy(), index=list(own), columns=list(own))


def completeness_error(explained: Explanations, method: str, from_baselines: bool) -> float:
    """Σ |sum of scores − change in log-odds| / Σ |change|, over patients, by `position`."""
    changes = []
    for logits, starts in zip(explained.logits[:, 0], explained.start_logits, strict=True):
        target, start = int(logits.argmax()), starts[1:] if from_baselines else starts[:1]
        changes.append(log_odds(logits, target) - log_odds(start, target).mean())
    change, total = torch.stack(changes), explained.scores[method, "position"][:, 0].sum(-1)
    return float((total - change).abs().sum() / change.abs().sum())
