"""Fine-tuning, with the checkpoint chosen on validation patients."""

import math
from collections.abc import Sequence

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from monosem.classifier.model import Classifier
from monosem.classifier.settings import ClassifierSettings
from monosem.cohorts.study import Cohort
from monosem.devices import mixed_precision
from monosem.errors import UserError
from monosem.progress import progress
from monosem.training import is_check, shuffled_batches, trapezoid


def fine_tune(
    classifier: Classifier,
    train: Cohort,
    validation: Cohort | None,
    settings: ClassifierSettings,
    seed: int,
    weights: Sequence[Tensor] = (),
) -> pd.DataFrame:
    """Train all weights, or the given ones, in place, and return the curves.

    The check with the least validation loss is kept or, with no validation patients, the last.
    """
    tokens, targets = classifier.tokenize(train.records()), torch.tensor(train.targets())
    steps = max(settings.epochs * math.ceil(len(train) / settings.batch_size), settings.min_steps)
    weights = [weight.requires_grad_() for weight in weights or classifier.parameters()]
    optimizer = torch.optim.AdamW(weights, settings.learning_rate, fused=True)
    schedule = trapezoid(optimizer, steps, rise=0.1, fall=0.9)
    batches = shuffled_batches(len(train), settings.batch_size, seed)
    device = classifier.device
    curve, losses, least, best = [], [], math.inf, None
    for step in progress(range(1, steps + 1), "fine-tuning"):
        rows = next(batches)
        with mixed_precision(device):
            loss = cross_entropy(classifier(tokens[rows].to(device)), targets[rows].to(device))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        losses.append(loss.detach())
        if is_check(step, steps, settings.checks):
            error = _loss(classifier, validation or train)
            curve.append((step, torch.stack(losses).mean().item(), error))
            losses.clear()
            if error < (least if validation else math.inf):
                least, best = error, {k: v.clone() for k, v in classifier.state_dict().items()}
    if best is None:
        raise UserError("Fine-tuning diverged. Lower classifier.learning_rate.")
    classifier.requires_grad_(False).load_state_dict(best)
    return pd.DataFrame(curve, columns=["step", "train", "validation"])


def _loss(classifier: Classifier, people: Cohort) -> float:
    return cross_entropy(classifier.logits(people.records()), torch.tensor(people.targets())).item()
