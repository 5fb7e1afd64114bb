"""The weighted average of the methods, which the learned optimizers imitate."""

from collections.abc import Sequence

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from monosem.attribution.explanations import Explanations
from monosem.metrics.scores import paper_metrics


def unit_range(scores: Float[Tensor, "... tokens"]) -> Float[Tensor, "... tokens"]:
    """Scaled into [−1, 1] by the largest magnitude, so that zero stays zero."""
    return scores / scores.abs().amax(-1, keepdim=True).clamp(min=torch.finfo(scores.dtype).tiny)


def rank_weights(train: Explanations, methods: Sequence[str], route: str) -> pd.Series:
    """Each method's mean rank by median RIS, ROS and Gini, best highest, as shares of one."""
    medians = pd.DataFrame(
        {
            method: {
                metric: values.nanquantile(0.5).item()
                for metric, values in paper_metrics(train, train.scores[method, route]).items()
            }
            for method in methods
        }
    ).T
    goodness = medians.mul({"gini": 1, "ris": -1, "ros": -1})
    ranks = goodness.rank(na_option="top").mean(axis=1)
    return ranks / ranks.sum()


def channels(
    explained: Explanations, weights: pd.Series, route: str
) -> Float[Tensor, "patients points tokens channels"]:
    """Each method in [−1, 1] and, last, Eq. 10: φ̄ = Σ w_k φ_k."""
    each = torch.stack([unit_range(explained.scores[m, route]) for m in weights.index], -1)
    return torch.cat([each, each @ each.new_tensor(weights.tolist())[:, None]], -1)
