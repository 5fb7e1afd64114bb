"""One trainer for every kind of sparse autoencoder."""

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from monosem.devices import mixed_precision
from monosem.progress import progress
from monosem.sae.model import VARIANTS, SparseAutoencoder
from monosem.sae.settings import SAESettings
from monosem.training import is_check, shuffled_batches, trapezoid

CHECKS = 25
DEAD_AFTER = 20_000  # tokens without firing


def train_sae(
    h: Float[Tensor, "tokens width"], settings: SAESettings, seed: int
) -> tuple[SparseAutoencoder, pd.DataFrame]:
    """An SAE of these activations, and its training curves."""
    torch.manual_seed(seed)
    width = h.shape[1]
    sae = VARIANTS[settings.variant](width, width * settings.expansion, settings.k).to(h.device)
    sae.centre, sae.scale = h.mean(0), h.var(0).mean().sqrt()
    optimizer = torch.optim.Adam(sae.parameters(), settings.learning_rate, fused=True)
    schedule = trapezoid(optimizer, settings.steps, rise=1 / 6, fall=1 / 5)
    batches = shuffled_batches(len(h), settings.batch_size, seed)
    silent_for = torch.zeros(len(sae.decoder), device=h.device)
    weight, curve = 0.3, []
    for step in progress(range(1, settings.steps + 1), f"{settings.variant} SAE"):
        x, dead = sae.standardise(h[next(batches)]), silent_for > DEAD_AFTER
        with mixed_precision(h.device):
            pre = sae.preactivate(x)
            a = sae.fire(pre)
            mse = sae.error(a, x).square().mean()
            loss = mse + sae.penalty(pre, a, x, dead, weight)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        with torch.no_grad():
            sae.decoder.div_(sae.decoder.norm(dim=1, keepdim=True))
            firings = a.sign().sum(0, dtype=torch.float32)
            silent_for = (silent_for + len(x)) * (firings == 0)
            l0 = firings.sum().item() / len(x)
        # The penalty's weight is steered until k features fire, so that variants are comparable.
        # The target starts higher, because a strong penalty kills features before they have learnt.
        target = sae.k * max(1, 4 - 6 * step / settings.steps)
        weight *= min(max(l0 / target, 0.5), 2) ** 0.04
        if is_check(step, settings.steps, CHECKS):
            curve.append((step, loss.item(), mse.item(), round(l0, 1), dead.float().mean().item()))
    columns = ["step", "loss", "mse", "l0", "dead_share"]
    return sae.requires_grad_(False), pd.DataFrame(curve, columns=columns)
