"""The linear constraint of A.4, on a UMAP that has a gradient."""

import torch
from jaxtyping import Float
from torch import Tensor

from monosem.optimizers.umap import EXTENT, B, closeness
from monosem.settings import ConstraintSettings

LEAST_RANGE, SOFTENING = 1e-3, 1.0  # these keep the gradient finite at ties
# Added to σ². With less, the gradient follows chance gaps between patients, and teaches nothing.
LEAST_BANDWIDTH = 1e-2


def min_max(values: Tensor, dim: int) -> Tensor:
    """Scaled into [0, 1] along one axis. Equal values all become zero."""
    low, high = values.amin(dim, keepdim=True), values.amax(dim, keepdim=True)
    return (values - low) / (high - low).clamp(min=LEAST_RANGE)


def affinities(x: Float[Tensor, "fields n"], neighbours: int) -> Float[Tensor, "fields n n"]:
    """P = (p + pᵀ) / 2, where p_ij = exp(−d_ij² / σ_i²) and σ_i spans i's nearest neighbours."""
    squared = (x[:, :, None] - x[:, None]).square()
    nearest = squared.topk(min(neighbours + 1, x.shape[1]), largest=False).values
    p = torch.exp(-squared / (nearest.mean(-1, keepdim=True) + LEAST_BANDWIDTH))
    return (p + p.mT) / 2


def layout_gradient(
    u: Float[Tensor, "fields n 2"], p: Float[Tensor, "fields n n"]
) -> Float[Tensor, "fields n 2"]:
    """The gradient of −Σ_{i<j} [P log q + (1 − P) log(1 − q)], at softened distances."""
    first, second = u.unbind(-1)
    squared = sum((c[:, :, None] - c[:, None]).square() for c in (first, second)) + SOFTENING
    pull = 2 * B * (p - closeness(squared)) / squared
    return pull.sum(-1, keepdim=True) * u - pull @ u


def feature_umap(
    phi: Float[Tensor, "n fields"], settings: ConstraintSettings
) -> Float[Tensor, "fields n 2"]:
    """For each field, a UMAP of the patients' scores in the unit square.

    umap-learn starts from the graph's two slowest eigenvectors. On a line those are cosines, which
    are used directly: an eigensolver has no stable gradient, and picks signs as it likes. UMAP's
    loss ignores rotation, so the slowest is laid along the diagonal, and only bending is penalised.
    """
    x = min_max(phi.T, -1)
    p = affinities(x, settings.neighbours)
    along, across = (torch.cos(k * torch.pi * x) / k**2 for k in (1, 2))  # k² is the eigenvalue
    u = -EXTENT / 2 * torch.stack([along - across, along + across], -1)
    rate = 1 / (1 + p.sum(-1, keepdim=True))  # a point with many links would overshoot
    for _ in range(settings.steps):
        u = u - rate * layout_gradient(u, p)
    return min_max(u, -2)


def linear_penalty(u: Float[Tensor, "fields n 2"], floor: float) -> Float[Tensor, ""]:
    """The mean of (u₁ − u₂)², plus the share by which Var(U) falls short of the floor.

    Without the floor, the cheapest way onto the diagonal is to put everybody at one point.
    """
    variance = u.var(-2, correction=0).sum(-1)
    return (u[..., 0] - u[..., 1]).square().mean() + (1 - variance / floor).relu().mean()
