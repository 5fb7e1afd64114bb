"""Fixed mixes of the methods: the paper's weighted average, and the quadratic aggregate."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from scipy.optimize import nnls
from torch import Tensor

from monosem.attribution.explanations import Explanations
from monosem.metrics.faithfulness import Swaps
from monosem.metrics.scores import same_prediction
from monosem.stats import Key


def unit_range(scores: Float[Tensor, "... tokens"]) -> Float[Tensor, "... tokens"]:
    """Scaled into [−1, 1] by the largest magnitude, so that zero stays zero."""
    return scores / scores.abs().amax(-1, keepdim=True).clamp(min=torch.finfo(scores.dtype).tiny)


def channels(
    explained: Explanations, weights: pd.Series, route: str
) -> Float[Tensor, "patients points tokens channels"]:
    """Each method in [−1, 1] and, last, Eq. 10: φ̄ = Σ w_k φ_k."""
    each = torch.stack([unit_range(explained.scores[m, route]) for m in weights.index], -1)
    return torch.cat([each, each @ each.new_tensor(weights.tolist())[:, None]], -1)


def mixed(
    explained: Explanations, weights: Mapping[str, pd.Series], name: str
) -> dict[Key, Tensor]:
    """By each route, the methods mixed with that route's weights, as the method `name`."""
    return {(name, route): channels(explained, w, route)[..., -1] for route, w in weights.items()}


def weight_table(weights: Mapping[str, pd.Series], people: int) -> pd.DataFrame:
    """Each route's weights, which were fitted to so many people, as a tidy table."""
    tidy = pd.concat(weights, names=["route", "method"]).rename("value").reset_index()
    return tidy.assign(n=people)


def weights_of(tidy: pd.DataFrame, seed: int, task: str) -> dict[str, pd.Series]:
    """One trial's weights, from such a table."""
    own = tidy[(tidy.seed == seed) & (tidy.task == task)].set_index("method")
    return {route: part.value for route, part in own.groupby("route", sort=False)}


def quadratic_weights(
    train: Explanations, swaps: Swaps, methods: Sequence[str], route: str
) -> pd.Series:
    """The weights w ≥ 0, Σ w = 1, that minimise instability plus infidelity.

    Each is ‖R w‖², where a column of R holds one method's errors, and is scaled to average one.
    """
    phi = torch.stack([train.by_field(unit_range(train.scores[m, route])) for m in methods], -1)
    moves = (phi[:, 1:] - phi[:, :1])[same_prediction(train.logits)]
    sums = swaps.subsets[..., : phi.shape[2]].to(phi.dtype) @ phi[:, 0]
    sums, drops = (v - v.mean(1, keepdim=True) for v in (sums, swaps.drops.mean(-1, keepdim=True)))
    # The scores have no unit, so each patient's drops are scaled to the methods' mean size.
    size = sums.norm(dim=1, keepdim=True).mean(-1, keepdim=True)
    errors = sums - size * torch.nn.functional.normalize(drops, dim=1)
    residuals = torch.cat([_unit(moves), _unit(errors)])
    return pd.Series(on_simplex(residuals.double().numpy()), list(methods))


def _unit(errors: Tensor) -> Tensor:
    rows = errors.flatten(0, -2)
    return rows / rows.square().sum(0).mean().sqrt().clamp(min=1e-12)


def on_simplex(residuals: np.ndarray) -> np.ndarray:
    """argmin ‖R w‖² on the simplex: the direction of argmin ‖R v‖² + (Σ v − 1)² over v ≥ 0."""
    system = np.vstack([residuals, np.ones(residuals.shape[1])])
    v, _ = nnls(system, np.append(np.zeros(len(residuals)), 1))
    return v / v.sum()
