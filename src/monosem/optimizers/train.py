"""One trainer for the learned optimizers."""

from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor, nn

from monosem.attribution.explanations import Explanations, Scores
from monosem.devices import best_device
from monosem.optimizers.average import channels
from monosem.optimizers.loss import loss_terms, personal_variance
from monosem.optimizers.settings import OptimizerSettings
from monosem.progress import progress
from monosem.training import is_check, shuffled_batches, trapezoid

CHECKS = 12
LOGS = {"ris": "log_ris", "ros": "log_ros"}  # what the curves call these terms


@dataclass(frozen=True)
class Merger:
    """A network, with the route and the weights that make its input."""

    network: nn.Module
    weights: pd.Series
    route: str

    def batch(self, explained: Explanations) -> tuple[Scores, Scores]:
        """The network's scores and the average's, at every point of a few patients."""
        inputs = channels(explained, self.weights, self.route)
        content = (explained.field >= 0).repeat_interleave(inputs.shape[1], 0)
        target = inputs[..., -1]
        return self.network(inputs.flatten(0, 1), content).view_as(target), target

    @torch.no_grad()
    def scores(self, explained: Explanations) -> Scores:
        """The network's scores for any number of patients."""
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
) -> tuple[Merger, pd.DataFrame]:
    """A trained optimizer for records of up to `tokens` tokens, and each term's curve."""
    torch.manual_seed(seed)
    device, lambdas = best_device(), settings.lambdas.model_dump()
    merger = Merger(kind(len(weights) + 1, tokens, settings).to(device), weights, route)
    variance = personal_variance(channels(train, weights, route)[..., -1], train)
    parameters = list(merger.network.parameters())
    optimizer = torch.optim.Adam(parameters, settings.learning_rate, fused=True)
    schedule = trapezoid(optimizer, settings.steps, rise=0.05, fall=0.5)
    batches = shuffled_batches(len(train), settings.batch_size, seed)

    def total(terms: dict[str, Tensor], ramp: float = 1.0) -> Tensor:
        ramps = {name: 1.0 if name == "similarity" else ramp for name in terms}
        return torch.stack([ramps[n] * lambdas[n] * term for n, term in terms.items()]).sum()

    curve = []
    for step in progress(range(1, settings.steps + 1), f"{kind.__name__} on {route}"):
        batch = train.rows(next(batches), device)
        terms = loss_terms(*merger.batch(batch), batch, variance)
        # A constant is perfectly stable, and a new network is nearly one. So similarity leads.
        total(terms, ramp=min(1, max(0, 4 * step / settings.steps - 1))).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if is_check(step, settings.steps, CHECKS):
            for part, explained in {"train": train, "validation": validation}.items():
                target = channels(explained, weights, route)[..., -1]
                terms = loss_terms(merger.scores(explained), target, explained, variance)
                terms["loss"] = total(terms)
                curve += [(step, part, LOGS.get(n, n), term.item()) for n, term in terms.items()]
    return merger, pd.DataFrame(curve, columns=["step", "part", "metric", "value"])
