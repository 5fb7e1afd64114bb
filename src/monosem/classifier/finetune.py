"""Fine-tuning, with the weights chosen on validation patients."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from monosem.classifier.model import Classifier
from monosem.classifier.settings import ClassifierSettings
from monosem.classifier.tuning import tune
from monosem.cohorts.study import Cohort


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
    tokens = classifier.tokenize(train.records())
    return tune(
        classifier,
        lambda rows: classifier(tokens[rows].to(classifier.device)),
        torch.tensor(train.targets()),
        lambda: _loss(classifier, validation or train),
        settings,
        seed,
        section="classifier",
        keep_last=not validation,
        weights=weights,
        checkpoint=checkpoint,
    )


def _loss(classifier: Classifier, people: Cohort) -> float:
    return cross_entropy(classifier.logits(people.records()), torch.tensor(people.targets())).item()
