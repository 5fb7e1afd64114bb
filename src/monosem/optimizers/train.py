"""The loss of the learned optimizers, and their one trainer.

The loss's fifth term is the linear constraint of A.4, on a UMAP that has a gradient.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor, nn

from monosem.attribution.explanations import Explanations, Scores, concatenated
from monosem.core.devices import best_device
from monosem.core.training import ShuffledBatches, is_check, resumable, trapezoid
from monosem.metrics.scores import paper_metrics
from monosem.optimizers.average import channels
from monosem.optimizers.umap import EXTENT, B, closeness
from monosem.settings import ConstraintSettings, OptimizerSettings

LEAST_VARIANCE = 1e-4  # with a single field, everybody's scaled scores can be the same
LEAST_RANGE, SOFTENING = 1e-3, 1.0  # these keep the gradient finite at ties
# Added to σ². With less, the gradient follows chance gaps between patients, and teaches nothing.
LEAST_BANDWIDTH = 1e-2
LOGS = {"ris": "log_ris", "ros": "log_ros"}  # what the curves call these terms


def personal_variance(target: Scores, explained: Explanations) -> float:
    """The mean squared error of the best explanation that is the same for everybody.

    It gives each field's wording one score, and its value another. Notes get one score throughout.
    """
    content = explained.field >= 0
    slot = explained.field * (not explained.has_notes)
    scores, place = target[:, 0][content], (2 * slot + explained.is_value)[content]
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


def _mean_log(values: Tensor) -> Tensor:
    # A patient whose neighbours all changed class teaches nothing.
    logs = values[values > 0].log10()
    return logs.sum() / max(1, len(logs))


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


def umap_term(output: Scores, explained: Explanations, settings: ConstraintSettings) -> Tensor:
    """A.4's penalty on a group of patients. Features are fields: token positions do not align."""
    u = feature_umap(explained.by_field(output)[:, 0], settings)
    return linear_penalty(u, settings.variance_floor)


class Design(NamedTuple):
    """One optimizer to train."""

    network: type[nn.Module]
    route: str
    settings: OptimizerSettings
    constrained: bool = False  # whether the UMAP penalty is in the loss
    terms: Callable[..., dict[str, Tensor]] = loss_terms


@dataclass(frozen=True)
class Merger:
    """A network, with the route and the weights that make its input."""

    network: nn.Module
    weights: pd.Series
    route: str

    def batch(self, explained: Explanations, points: int | None = None) -> tuple[Scores, Scores]:
        """The network's scores and the average's, at the first `points` points or at all."""
        inputs = channels(explained, self.weights, self.route)[:, :points]
        content = explained.field >= 0
        if not explained.has_notes:
            return self.network(inputs, content), inputs[..., -1]
        # Notes differ so much in length that most of a batch's attention would go to padding.
        rows = zip(inputs.split(1), content.split(1), content.sum(1).tolist(), strict=True)
        output = concatenated([self.network(x[:, :, :n], own[:, :n]) for x, own, n in rows])
        return nn.functional.pad(output, (0, content.shape[1] - output.shape[2])), inputs[..., -1]

    @torch.no_grad()
    def scores(self, explained: Explanations) -> Scores:
        """The network's scores in use, for any number of patients."""
        self.network.eval()
        parts = (explained.rows(r, best_device()) for r in torch.arange(len(explained)).split(8))
        return torch.cat([self.batch(part)[0].cpu() for part in parts])


def train_optimizer(
    design: Design,
    train: Explanations,
    validation: Explanations,
    weights: pd.Series,
    tokens: int,
    seed: int,
    checkpoint: Path | None = None,
) -> tuple[Merger, pd.DataFrame]:
    """A trained optimizer for records of up to `tokens` tokens, and each term's curve.

    The UMAP penalty needs fixed fields. It is in the loss only if the design is `constrained`.
    """
    kind, route, settings, constrained, terms_of = design
    torch.manual_seed(seed)
    device, lambdas = best_device(), settings.lambdas.model_dump()
    lambdas["umap"] *= constrained
    merger = Merger(kind(len(weights) + 1, tokens, settings).to(device), weights, route)
    variance = personal_variance(channels(train, weights, route)[..., -1], train)
    parameters = list(merger.network.parameters())
    optimizer = torch.optim.Adam(parameters, settings.learning_rate, fused=True)
    schedule = trapezoid(optimizer, settings.steps, rise=0.05, fall=0.5)
    batches = ShuffledBatches(len(train), settings.batch_size, seed)
    groups = ShuffledBatches(len(train), settings.umap.batches * settings.batch_size, seed)

    def total(terms: dict[str, Tensor], ramp: float = 1.0) -> Tensor:
        ramps = {name: 1.0 if name == "similarity" else ramp for name in terms}
        return torch.stack([ramps[n] * lambdas[n] * term for n, term in terms.items()]).sum()

    def checked(explained: Explanations) -> dict[str, float]:
        output, target = merger.scores(explained), channels(explained, weights, route)[..., -1]
        terms = terms_of(output, target, explained, variance)
        if not explained.has_notes:
            terms["umap"] = umap_term(output, explained, settings.umap)
        return {LOGS.get(n, n): term.item() for n, term in ({"loss": total(terms)} | terms).items()}

    curve: list[tuple[object, ...]] = []
    state = merger.network, optimizer, schedule, batches, groups, curve
    for step in resumable(settings.steps, f"{kind.__name__} on {route}", checkpoint, *state):
        merger.network.train()
        batch = train.rows(next(batches), device)
        output, target = merger.batch(batch)
        # ROS has no gradient at a neighbour with exactly the patient's logits. The others teach.
        output.register_hook(torch.nan_to_num)
        terms = terms_of(output, target, batch, variance)
        # A constant is perfectly stable, and a new network is nearly one. So similarity leads.
        ramp = min(1, max(0, 4 * step / settings.steps - 1))
        if ramp * lambdas["umap"]:
            group = train.rows(next(groups), device)
            terms["umap"] = umap_term(merger.batch(group, points=1)[0], group, settings.umap)
        total(terms, ramp).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if is_check(step, settings.steps, settings.checks):
            for part, explained in {"train": train, "validation": validation}.items():
                curve += [
                    (step, part, len(explained), *term) for term in checked(explained).items()
                ]
    return merger, pd.DataFrame(curve, columns=["step", "part", "n", "metric", "value"])


def optimized_scores(
    design: Design,
    groups: Mapping[str, Explanations],
    weights: Mapping[str, pd.Series],
    seed: int,
    checkpoint: Path | None = None,
) -> tuple[dict[str, Scores], pd.DataFrame]:
    """Each group's scores from an optimizer that learns on `train`, and its curves."""
    tokens = max(group.field.shape[1] for group in groups.values())
    data = groups["train"], groups["validation"], weights[design.route]
    merger, curve = train_optimizer(design, *data, tokens, seed, checkpoint)
    return {label: merger.scores(group) for label, group in groups.items()}, curve
