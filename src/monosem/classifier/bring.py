"""The classifier that the settings name: an encoder to fine-tune, or a user's finished model."""

from collections.abc import Iterable, Sequence

import torch

from monosem.classifier.encoders import load_fine_tuned, output_labels
from monosem.classifier.heads import GivenHead
from monosem.classifier.model import Classifier
from monosem.classifier.settings import ClassifierSettings
from monosem.classifier.tokens import Tokens
from monosem.cohorts.study import Cohort
from monosem.devices import best_device
from monosem.errors import UserError


def check_labels(settings: ClassifierSettings, tasks: Iterable[Sequence[str]]) -> None:
    """A finished model must be one of some task's classes, or none of it would be explained."""
    labels, tasks = _labels(settings), list(tasks)
    if labels and not any(_outputs(labels, classes) for classes in tasks):
        wanted = " or ".join(f"[{','.join(classes)}]" for classes in tasks)
        raise UserError(
            f"The outputs of {settings.encoder} are called [{','.join(labels)}], and this cohort's "
            f"classes are {wanted}. Name the class of each output, in the model's order, with the "
            "setting classifier.labels."
        )


def starting_classifier(settings: ClassifierSettings, train: Cohort, seed: int) -> Classifier:
    """The finished model, if it tells these classes apart; otherwise its encoder and a new head."""
    if outputs := _outputs(_labels(settings), train.classes):
        model, tokenizer = load_fine_tuned(settings.encoder)
        classifier = Classifier(model.base_model, tokenizer, GivenHead(model, outputs))
        classifier.to(best_device())
    else:
        classifier = Classifier.untrained(settings.encoder, train, seed)
    probe = classifier.tokenize(train.records()[:1]).to(classifier.device)
    last = classifier.depth - (classifier.pooling(probe) == "first")
    layer = last if settings.layer == "auto" else settings.layer
    if layer > last:
        raise UserError(
            f"classifier.layer is {layer}, but {last} is the last layer of {settings.encoder} at "
            "which every token matters. Choose that one or an earlier one, or leave it at auto."
        )
    _check_cut(classifier := classifier.at(layer), probe, settings.encoder)
    return classifier


def _labels(settings: ClassifierSettings) -> list[str]:
    own = output_labels(settings.encoder)
    if settings.labels and len(settings.labels) != len(own):
        raise UserError(
            f"classifier.labels names {len(settings.labels)} classes, but {settings.encoder} has "
            f"{len(own) or 'no fine-tuned'} outputs. Name one class for each, or leave it empty."
        )
    return settings.labels or own


def _outputs(labels: Sequence[str], classes: Sequence[str]) -> list[int]:
    own, wanted = ([name.strip().casefold() for name in names] for names in (labels, classes))
    return [own.index(name) for name in wanted] if sorted(own) == sorted(wanted) else []


def _check_cut(classifier: Classifier, tokens: Tokens, name: str) -> None:
    """Attribution rests on the parts making up the whole, which an unusual design may not do."""
    try:
        parts = classifier.tail(classifier.trunk(classifier.embed(tokens)), tokens)
        torch.testing.assert_close(parts, classifier(tokens), atol=1e-3, rtol=1e-3)
    except (AssertionError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise UserError(
            f"{name} cannot be cut after layer {classifier.layer}: its parts do not give its "
            "logits. Use an encoder with one stack of blocks, such as BERT, RoBERTa or DeBERTa."
        ) from error
