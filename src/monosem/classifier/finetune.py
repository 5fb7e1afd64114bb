"""Fine-tuning a classifier of text or of images, and adapting one to another cohort."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from monosem.classifier.model import Classifier
from monosem.cohorts.study import Cohort
from monosem.core.devices import mixed_precision, tokens_per_pass
from monosem.core.training import ShuffledBatches, is_check, resumable, trapezoid
from monosem.errors import UserError
from monosem.settings import AdaptationSettings, ClassifierSettings, TuningSettings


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
    parts: Callable[[Tensor], Iterable[Tensor]] = lambda rows: [rows],
) -> pd.DataFrame:
    """Train all weights, or the given ones, in place, and return the curves.

    `logits` takes row numbers of `targets`, in these `parts` of a batch. The weights with the least
    `check` are kept, unless `keep_last`. `section` is where the user finds the settings.
    """
    steps = max(settings.epochs * math.ceil(len(targets) / settings.batch_size), settings.min_steps)
    weights = [weight.requires_grad_() for weight in weights or model.parameters()]
    optimizer = torch.optim.AdamW(weights, settings.learning_rate, fused=True)
    schedule = trapezoid(optimizer, steps, rise=0.1, fall=0.9)
    batches = ShuffledBatches(len(targets), settings.batch_size, seed)
    device = weights[0].device
    curve, losses = list[tuple[int, float, float]](), list[Tensor]()
    best: dict[str, Any] = {"error": math.inf, "weights": None}
    state = model, optimizer, schedule, batches, curve, losses, best
    for step in resumable(steps, "fine-tuning", checkpoint, *state):
        rows, loss = next(batches), torch.zeros((), device=device)
        for part in parts(rows):
            with mixed_precision(device):
                own = cross_entropy(logits(part), targets[part].to(device)) * (
                    len(part) / len(rows)
                )
            own.backward()
            loss += own.detach()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        losses.append(loss)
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


def fine_tune(
    classifier: Classifier,
    train: Cohort,
    validation: Cohort | None,
    settings: ClassifierSettings,
    seed: int,
    weights: Sequence[Tensor] = (),
    checkpoint: Path | None = None,
) -> pd.DataFrame:
    """Train all weights, or the given ones, in place, and return the curves.

    The check with the least validation loss is kept or, with no validation patients, the last.
    """
    records, device = train.records(), classifier.device
    lengths = torch.tensor([len(record.text) for record in records]) / 5  # about their tokens

    def alike(rows: Tensor) -> Iterable[Tensor]:
        """Notes of like length, a pass at a time: padding and memory then stay small."""
        rows = rows[lengths[rows].argsort(stable=True)]
        passes = lengths[rows].cumsum(0) // (tokens_per_pass(device) / 2)
        return rows.split(passes.unique(return_counts=True)[1].tolist())

    return tune(
        classifier,
        lambda rows: classifier(classifier.tokenize([records[row] for row in rows]).to(device)),
        torch.tensor(train.targets()),
        lambda: _loss(classifier, validation or train),
        settings,
        seed,
        section="classifier",
        keep_last=not validation,
        weights=weights,
        checkpoint=checkpoint,
        parts=alike if train.has_notes else lambda rows: [rows],
    )


def _loss(classifier: Classifier, people: Cohort) -> float:
    return cross_entropy(classifier.logits(people.records()), torch.tensor(people.targets())).item()


def adapt(
    classifier: Classifier,
    people: Cohort,
    usual: ClassifierSettings,
    settings: AdaptationSettings,
    seed: int,
    lora: bool = False,
    checkpoint: Path | None = None,
) -> Classifier:
    """A copy that is trained on these people: all of it, or the head and low-rank adapters."""
    torch.manual_seed(seed)
    adapted, weights = copy.deepcopy(classifier), []
    training = usual.model_copy(update={"epochs": 1, "min_steps": settings.steps, "checks": 1})
    if lora:
        linear = [n for n, layer in adapted.encoder.named_modules() if isinstance(layer, nn.Linear)]
        rank = settings.lora_rank
        config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=linear)
        inject_adapter_in_model(config, adapted.encoder)
        weights = [w for n, w in adapted.named_parameters() if "lora_" in n or n.startswith("head")]
        training = training.model_copy(update={"learning_rate": settings.lora_learning_rate})
    fine_tune(adapted, people, None, training, seed, weights, checkpoint)
    return adapted
