"""The terms that a learned optimizer minimises."""

from torch import Tensor

from monosem.attribution.explanations import Explanations, Scores
from monosem.metrics.scores import paper_metrics


def personal_variance(target: Scores, explained: Explanations) -> float:
    """The mean squared error of the best explanation that is the same for everybody.

    It gives each field's wording one score, and its value another.
    """
    content = explained.field >= 0
    scores, place = target[:, 0][content], (2 * explained.field + explained.is_value)[content]
    members = (scores[place == p] for p in place.unique())
    return float(sum((part - part.mean()).square().sum() for part in members)) / len(scores)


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


def _mean_log(values: Tensor) -> Tensor:
    defined = values[values > 0]  # a patient whose neighbours all changed class teaches nothing
    return defined.log10().sum() / max(1, len(defined))
