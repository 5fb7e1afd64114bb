"""The loss of the learned optimizers, and their one trainer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor, nn

from monosem.attribution.explanations import Explanations, Scores
from monosem.core.devices import best_device
from monosem.core.training import Counted, is_check, resumable, shuffled_batches, trapezoid
from monosem.metrics.scores import paper_metrics
from monosem.optimizers.average import channels
from monosem.optimizers.constraint import feature_umap, linear_penalty
from monosem.settings import ConstraintSettings, OptimizerSettings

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


LOGS = {"ris": "log_ris", "ros": "log_ros"}  # what the curves call these terms


@dataclass(frozen=True)
class Merger:
    """A network, with the route and the weights that make its input."""

    network: nn.Module
    weights: pd.Series
    route: str

    def batch(self, explained: Explanations, points: int | None = None) -> tuple[Scores, Scores]:
        """The network's scores and the average's, at the first `points` points or at all."""
        inputs = channels(explained, self.weights, self.route)[:, :points]
        return self.network(inputs, explained.field >= 0), inputs[..., -1]

    @torch.no_grad()
    def scores(self, explained: Explanations) -> Scores:
        """The network's scores in use, for any number of patients."""
        self.network.eval()
        parts = (explained.rows(r, best_device()) for r in torch.arange(len(explained)).split(8))
        return torch.cat([self.batch(part)[0].cpu() for part in parts])


def train_optimizer(
    kind: type[nn.Module],
    train: Explanations,
    validation: Explanations,
    weights: pd.Series,
    route: str,
    tokens: int,
    settings: OptimizerSettings,
    seed: int,
    constrained: bool = False,
    terms_of: Callable[..., dict[str, Tensor]] = loss_terms,
    checkpoint: Path | None = None,
) -> tuple[Merger, pd.DataFrame]:
    """A trained optimizer for records of up to `tokens` tokens, and each term's curve.

    The UMAP penalty is always on the curves, but in the loss only if `constrained`.
    """
    torch.manual_seed(seed)
    device, lambdas = best_device(), settings.lambdas.model_dump()
    lambdas["umap"] *= constrained
    merger = Merger(kind(len(weights) + 1, tokens, settings).to(device), weights, route)
    variance = personal_variance(channels(train, weights, route)[..., -1], train)
    parameters = list(merger.network.parameters())
    optimizer = torch.optim.Adam(parameters, settings.learning_rate, fused=True)
    schedule = trapezoid(optimizer, settings.steps, rise=0.05, fall=0.5)
    batches = Counted(shuffled_batches(len(train), settings.batch_size, seed))
    groups = Counted(
        shuffled_batches(len(train), settings.umap.batches * settings.batch_size, seed)
    )

    def total(terms: dict[str, Tensor], ramp: float = 1.0) -> Tensor:
        ramps = {name: 1.0 if name == "similarity" else ramp for name in terms}
        return torch.stack([ramps[n] * lambdas[n] * term for n, term in terms.items()]).sum()

    def checked(explained: Explanations) -> dict[str, float]:
        output, target = merger.scores(explained), channels(explained, weights, route)[..., -1]
        terms = terms_of(output, target, explained, variance)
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


class Design(NamedTuple):
    """One optimizer to train."""

    network: type[nn.Module]
    route: str
    settings: OptimizerSettings
    constrained: bool = False  # whether the UMAP penalty is in the loss
    terms: Callable[..., dict[str, Tensor]] = loss_terms


def optimized_scores(
    design: Design,
    groups: Mapping[str, Explanations],
    weights: Mapping[str, pd.Series],
    seed: int,
    checkpoint: Path | None = None,
) -> tuple[dict[str, Scores], pd.DataFrame]:
    """Each group's scores from an optimizer that learns on `train`, and its curves."""
    network, route, settings, constrained, terms = design
    tokens = max(group.field.shape[1] for group in groups.values())
    data = groups["train"], groups["validation"], weights[route], route, tokens
    merger, curve = train_optimizer(network, *data, settings, seed, constrained, terms, checkpoint)
    return {label: merger.scores(group) for label, group in groups.items()}, curve
