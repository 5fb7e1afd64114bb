"""The terms that a learned optimizer minimises."""

from torch import Tensor

from monosem.attribution.explanations import Explanations, Scores
from monosem.metrics.scores import paper_metrics
from monosem.optimizers.constraint import feature_umap, linear_penalty
from monosem.optimizers.settings import ConstraintSettings

LEAST_VARIANCE = 1e-4  # with a single field, everybody's scaled scores can be the same


def personal_variance(target: Scores, explained: Explanations) -> float:
    """The mean squared error of the best explanation that is the same for everybody.

    It gives each field's wording one score, and its value another.
    """
    content = explained.field >= 0
    scores, place = target[:, 0][content], (2 * explained.field + explained.is_value)[content]
    members = (scores[place == p] for p in place.unique())
    error = float(sum((part - part.mean()).square().sum() for part in members)) / len(scores)
    return max(error, LEAST_VARIANCE)


def loss_terms(
    output: Scores, target: Scores, explained: Explanations, variance: float
) -> dict[str, Tensor]:
    """log RIS, log ROS, 1 − Gini and the MSE of Eq. 32, in units that make them comparable.

    A unit is a tenfold instability, the whole range of Gini, or all that is personal in the target.
    """
    metrics = paper_metrics(explained, output)
    content = explained.field >= 0
    return {
        "ris": _mean_log(metrics["ris"]),
        "ros": _mean_log(metrics["ros"]),
        "density": 1 - metrics["gini"].mean(),
        "similarity": (output - target)[:, 0][content].square().mean() / variance,
    }


def printed_terms(
    output: Scores, target: Scores, explained: Explanations, variance: float
) -> dict[str, Tensor]:
    """Eq. 33 as the paper prints it: 1 / RIS, 1 / ROS, Gini and the plain MSE."""
    metrics = paper_metrics(explained, output)
    return {
        "ris": _mean(1 / metrics["ris"][metrics["ris"] > 0]),
        "ros": _mean(1 / metrics["ros"][metrics["ros"] > 0]),
        "density": metrics["gini"].mean(),
        "similarity": (output - target)[:, 0][explained.field >= 0].square().mean(),
    }


def umap_term(output: Scores, explained: Explanations, settings: ConstraintSettings) -> Tensor:
    """A.4's penalty on a group of patients. Features are fields: token positions do not align."""
    u = feature_umap(explained.by_field(output)[:, 0], settings)
    return linear_penalty(u, settings.variance_floor)


def _mean_log(values: Tensor) -> Tensor:
    # A patient whose neighbours all changed class teaches nothing.
    return _mean(values[values > 0].log10())


def _mean(values: Tensor) -> Tensor:
    return values.sum() / max(1, len(values))
