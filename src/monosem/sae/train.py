"""One trainer for every kind of sparse autoencoder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from monosem.core.devices import mixed_precision
from monosem.core.training import ShuffledBatches, is_check, resumable, trapezoid
from monosem.sae.model import VARIANTS, SparseAutoencoder, Weight
from monosem.settings import SAESettings

CHECKS = 25
DEAD_AFTER = 20_000  # tokens without firing
# Steps between listings of the dead features. A listing waits until a GPU has done all its work.
REVIEW = {"cpu": 1, "gpu": 8}


class Trainer:
    """One SAE in training. It is handed its batches, so that several can share a stream."""

    def __init__(
        self,
        sae: SparseAutoencoder,
        learning_rate: float,
        schedule: Callable[[Optimizer], LRScheduler],
        dead_after: int = DEAD_AFTER,
    ) -> None:
        self.sae, self.dead_after = sae, dead_after
        self.optimizer = torch.optim.Adam(sae.parameters(), learning_rate, fused=True)
        self.schedule = schedule(self.optimizer)
        self.silent_for = torch.zeros(len(sae.decoder), device=sae.decoder.device)
        self.dead = self.silent_for.nonzero()[:, 0]

    def step(self, h: Float[Tensor, "tokens width"], weight: Weight) -> Float[Tensor, " 4"]:
        """Learn from one batch, and return its loss, squared error, L0 and dead share."""
        sae = self.sae
        if self.schedule.last_epoch % REVIEW["cpu" if h.is_cpu else "gpu"] == 0:
            self.dead = (self.silent_for > self.dead_after).nonzero()[:, 0]
        losses, firings = h.new_zeros(2), torch.zeros_like(self.silent_for)
        for x in sae.chunks(sae.standardise(h)):
            with mixed_precision(h.device):
                found = sae.losses(x, self.dead, weight)
            (found.loss * len(x) / len(h)).backward()
            losses += torch.stack([found.loss, found.mse]).detach() * len(x) / len(h)
            firings += found.firings
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.schedule.step()
        with torch.no_grad():
            sae.decoder.div_(sae.decoder.norm(dim=1, keepdim=True))
        dead_share = (self.silent_for > self.dead_after).float().mean()
        self.silent_for = (self.silent_for + len(h)) * (firings == 0)
        return torch.stack([*losses, firings.sum() / len(h), dead_share])

    def state_dict(self) -> tuple[Any, ...]:
        """All that a step changes."""
        parts = self.sae.state_dict(), self.optimizer.state_dict(), self.schedule.state_dict()
        return *parts, self.silent_for, self.dead

    def load_state_dict(self, state: tuple[Any, ...]) -> None:
        """Go on from there."""
        sae, optimizer, schedule, *counts = state
        self.sae.load_state_dict(sae)
        self.optimizer.load_state_dict(optimizer)
        self.schedule.load_state_dict(schedule)
        self.silent_for, self.dead = (saved.to(self.dead.device) for saved in counts)


def train_sae(
    h: Float[Tensor, "tokens width"],
    settings: SAESettings,
    seed: int,
    checkpoint: Path | None = None,
) -> tuple[SparseAutoencoder, pd.DataFrame]:
    """An SAE of these activations, and its training curves."""
    torch.manual_seed(seed)
    width = h.shape[1]
    sae = VARIANTS[settings.variant](width, width * settings.expansion, settings.k).to(h.device)
    sae.centre, sae.scale = h.mean(0), h.var(0).mean().sqrt()
    schedule = partial(trapezoid, steps=settings.steps, rise=1 / 6, fall=1 / 5)
    trainer = Trainer(sae, settings.learning_rate, schedule)
    batches = ShuffledBatches(len(h), settings.batch_size, seed)
    steered = {"weight": h.new_tensor(0.3)}
    curve: list[tuple[float, ...]] = []
    state = trainer, batches, steered, curve
    for step in resumable(settings.steps, f"{settings.variant} SAE", checkpoint, *state):
        # All stays on the device, so that a GPU never waits for the next step to be queued.
        rows = next(batches).to(h.device, non_blocking=h.is_cuda)
        figures = trainer.step(h[rows], weight := steered["weight"].to(h.device))
        # The penalty's weight is steered until k features fire, so that variants are comparable.
        # The target starts higher, because a strong penalty kills features before they have learnt.
        target = sae.k * max(1, 4 - 6 * step / settings.steps)
        steered["weight"] = weight * (figures[2] / target).clamp(0.5, 2) ** 0.04
        if is_check(step, settings.steps, CHECKS):
            loss, mse, l0, dead_share = figures.tolist()
            curve.append((step, loss, mse, round(l0, 1), dead_share))
    columns = ["step", "loss", "mse", "l0", "dead_share"]
    return sae.requires_grad_(False), pd.DataFrame(curve, columns=columns)
