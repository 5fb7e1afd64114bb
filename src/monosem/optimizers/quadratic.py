"""The quadratic aggregate (Decker et al., ICML 2024): the best convex mix of the methods."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from scipy.optimize import nnls
from torch import Tensor

from monosem.attribution.explanations import Explanations
from monosem.metrics.faithfulness import Swaps
from monosem.metrics.stability import same_prediction
from monosem.optimizers.average import unit_range


def quadratic_weights(
    train: Explanations, swaps: Swaps, methods: Sequence[str], route: str
) -> pd.Series:
    """The weights w ≥ 0, Σ w = 1, that minimise instability plus infidelity.

    Each is ‖R w‖², where a column of R holds one method's errors, and is scaled to average one.
    """
    phi = torch.stack([train.by_field(unit_range(train.scores[m, route])) for m in methods], -1)
    moves = (phi[:, 1:] - phi[:, :1])[same_prediction(train.logits)]
    sums = swaps.subsets.to(phi.dtype) @ phi[:, 0]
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
