"""The loop that fine-tunes a classifier, of text or of images."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from monosem.classifier.tuning_settings import TuningSettings
from monosem.devices import mixed_precision
from monosem.errors import UserError
from monosem.training import Counted, is_check, resumable, shuffled_batches, trapezoid


def tune(
    model: nn.Module,
    logits: Callable[[Tensor], Tensor],
    targets: Tensor,
    check: Callable[[], float],
    settings: TuningSettings,
    seed: int,
    *,
    section: str,
    keep_last: bool = False,
    weights: Sequence[Tensor] = (),
    checkpoint: Path | None = None,
) -> pd.DataFrame:
    """Train all weights, or the given ones, in place, and return the curves.

    `logits` takes row numbers of `targets`. The weights with the least `check` are kept, unless
    `keep_last`. `section` is where the user finds the settings.
    """
    steps = max(settings.epochs * math.ceil(len(targets) / settings.batch_size), settings.min_steps)
    weights = [weight.requires_grad_() for weight in weights or model.parameters()]
    optimizer = torch.optim.AdamW(weights, settings.learning_rate, fused=True)
    schedule = trapezoid(optimizer, steps, rise=0.1, fall=0.9)
    batches = Counted(shuffled_batches(len(targets), settings.batch_size, seed))
    device = weights[0].device
    curve, losses = list[tuple[int, float, float]](), list[Tensor]()
    best: dict[str, Any] = {"error": math.inf, "weights": None}
    state = model, optimizer, schedule, batches, curve, losses, best
    for step in resumable(steps, "fine-tuning", checkpoint, *state):
        rows = next(batches)
        with mixed_precision(device):
            loss = cross_entropy(logits(rows), targets[rows].to(device))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        losses.append(loss.detach())
        if is_check(step, steps, settings.checks):
            error = check()
            curve.append((step, torch.stack([x.cpu() for x in losses]).mean().item(), error))
            losses.clear()
            if error < (math.inf if keep_last else best["error"]):
                best.update(
                    error=error, weights={k: v.clone() for k, v in model.state_dict().items()}
                )
    if best["weights"] is None:
        raise UserError(f"Fine-tuning diverged. Lower {section}.learning_rate.")
    model.requires_grad_(False).load_state_dict(best["weights"])
    return pd.DataFrame(curve, columns=["step", "train", "validation"])
