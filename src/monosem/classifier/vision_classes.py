"""A folder's classes: finding them among a model's own, or teaching them to it."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import torch
from torch.nn.functional import cross_entropy

from monosem.classifier.tuning import tune
from monosem.classifier.tuning_settings import TuningSettings
from monosem.classifier.vision import ImageClassifier
from monosem.cohorts.image_layouts import WORDNET_ID

IMAGENET_CLASSES = 1_000


def own_classes(classes: Sequence[str], labels: Sequence[str]) -> dict[str, int] | None:
    """Each class's place among a model's labels, or None if the model has to learn them.

    ImageNet's labels are in the order of their WordNet ids. Only all 1,000 ids give that order,
    so fewer are the model's own but have no known place.
    """
    if len(labels) == IMAGENET_CLASSES and all(map(WORDNET_ID.fullmatch, classes)):
        whole = len(classes) == IMAGENET_CLASSES
        return {name: place for place, name in enumerate(sorted(classes))} if whole else {}
    if list(classes) == list(labels):
        return {name: place for place, name in enumerate(classes)}
    names = [{_plain(name) for name in [label, *label.split(",")]} for label in labels]
    uses = Counter(name for synonyms in names for name in synonyms)
    places = {name: i for i, synonyms in enumerate(names) for name in synonyms if uses[name] == 1}
    if all(_plain(name) in places for name in classes):
        return {name: places[_plain(name)] for name in classes}
    return None


def _plain(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


def fine_tune_images(
    pretrained: ImageClassifier,
    classes: Sequence[str],
    train: pd.DataFrame,
    validation: pd.DataFrame,
    settings: TuningSettings,
    seed: int,
    checkpoint: Path | None = None,
) -> tuple[ImageClassifier, pd.DataFrame]:
    """The encoder, trained in place under a new head for `classes`; and the curves."""
    torch.manual_seed(seed)
    classifier = ImageClassifier(
        pretrained.encoder, classes, pretrained.framing, mean_pooled=pretrained.mean_pooled
    ).to(pretrained.device)
    places = {name: place for place, name in enumerate(classes)}
    targets, held_out = (torch.tensor([places[c] for c in p.label]) for p in (train, validation))
    curves = tune(
        classifier,
        lambda rows: classifier(classifier.pixels(train.path.iloc[rows.tolist()])),
        targets,
        lambda: cross_entropy(classifier.logits(validation.path), held_out).item(),
        settings,
        seed,
        section="images.tuning",
        checkpoint=checkpoint,
    )
    return classifier, curves
