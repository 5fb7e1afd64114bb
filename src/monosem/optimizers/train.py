"""One trainer for the learned optimizers."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor, nn

from monosem.attribution.explanations import Explanations, Scores
from monosem.devices import best_device
from monosem.optimizers.average import channels
from monosem.optimizers.loss import loss_terms, personal_variance, umap_term
from monosem.optimizers.settings import OptimizerSettings
from monosem.training import Counted, is_check, resumable, shuffled_batches, trapezoid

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
