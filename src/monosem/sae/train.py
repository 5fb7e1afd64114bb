"""One trainer for every kind of sparse autoencoder."""

from collections.abc import Callable
from functools import partial

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from monosem.devices import mixed_precision
from monosem.progress import progress
from monosem.sae.model import VARIANTS, SparseAutoencoder
from monosem.sae.settings import SAESettings
from monosem.training import is_check, shuffled_batches, trapezoid

CHECKS = 25
DEAD_AFTER = 20_000  # tokens without firing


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

    def step(self, h: Float[Tensor, "tokens width"], weight: float) -> tuple[float, ...]:
        """Learn from one batch, and return its loss, squared error, L0 and dead share."""
        sae = self.sae
        x, dead = sae.standardise(h), self.silent_for > self.dead_after
        with mixed_precision(h.device):
            pre = sae.preactivate(x)
            a = sae.fire(pre)
            mse = sae.error(a, x).square().mean()
            loss = mse + sae.penalty(pre, a, x, dead, weight)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.schedule.step()
        with torch.no_grad():
            sae.decoder.div_(sae.decoder.norm(dim=1, keepdim=True))
            firings = a.sign().sum(0, dtype=torch.float32)
            self.silent_for = (self.silent_for + len(x)) * (firings == 0)
        return loss.item(), mse.item(), firings.sum().item() / len(x), dead.float().mean().item()


def train_sae(
    h: Float[Tensor, "tokens width"], settings: SAESettings, seed: int
) -> tuple[SparseAutoencoder, pd.DataFrame]:
    """An SAE of these activations, and its training curves."""
    torch.manual_seed(seed)
    width = h.shape[1]
    sae = VARIANTS[settings.variant](width, width * settings.expansion, settings.k).to(h.device)
    sae.centre, sae.scale = h.mean(0), h.var(0).mean().sqrt()
    schedule = partial(trapezoid, steps=settings.steps, rise=1 / 6, fall=1 / 5)
    trainer = Trainer(sae, settings.learning_rate, schedule)
    batches = shuffled_batches(len(h), settings.batch_size, seed)
    weight, curve = 0.3, []
    for step in progress(range(1, settings.steps + 1), f"{settings.variant} SAE"):
        loss, mse, l0, dead_share = trainer.step(h[next(batches)], weight)
        # The penalty's weight is steered until k features fire, so that variants are comparable.
        # The target starts higher, because a strong penalty kills features before they have learnt.
        target = sae.k * max(1, 4 - 6 * step / settings.steps)
        weight *= min(max(l0 / target, 0.5), 2) ** 0.04
        if is_check(step, settings.steps, CHECKS):
            curve.append((step, loss, mse, round(l0, 1), dead_share))
    columns = ["step", "loss", "mse", "l0", "dead_share"]
    return sae.requires_grad_(False), pd.DataFrame(curve, columns=columns)
