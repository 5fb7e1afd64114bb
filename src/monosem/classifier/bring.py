"""The classifier that the settings name: an encoder to fine-tune, or a user's finished model."""

from collections.abc import Iterable, Sequence

import torch

from monosem.classifier.encoders import eager_attention, load_fine_tuned, output_labels
from monosem.classifier.model import Classifier, GivenHead, refusing, stand_in
from monosem.classifier.tokens import Tokens
from monosem.cohorts.study import Cohort
from monosem.errors import UserError
from monosem.settings import ClassifierSettings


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
    name = settings.encoder
    if outputs := _outputs(_labels(settings), train.classes):
        model, tokenizer = load_fine_tuned(name)
        encoder, head = model.base_model, GivenHead(model, outputs)
        classifier = Classifier.checked(name, encoder, tokenizer, head, train)
    else:
        classifier = Classifier.untrained(name, train, seed)
    probe, tokens = stand_in(classifier), classifier.tokenize(train.records()[:1])
    tokens = tokens.to(classifier.device)
    with refusing(name, "cannot be cut into its blocks and its head"):
        last = classifier.depth - (probe.pooling(tokens) == "first")
    layer = last if settings.layer == "auto" else settings.layer
    if layer > last:
        raise UserError(
            f"classifier.layer is {layer}, but {last} is the last layer of {name} at "
            "which every token matters. Choose that one or an earlier one, or leave it at auto."
        )
    _check_cut(probe.at(layer), tokens, name)
    return classifier.at(layer)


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


@torch.enable_grad()
def _check_cut(classifier: Classifier, tokens: Tokens, name: str) -> None:
    """What attribution rests on, and an unusual design may not give."""
    with refusing(name, f"cannot be cut after layer {classifier.layer} and keep its logits"):
        x = classifier.embed(tokens).requires_grad_()
        parts = classifier.tail(classifier.trunk(x), tokens)
        torch.testing.assert_close(parts, classifier(tokens), atol=1e-3, rtol=1e-3)
    encoder = classifier.encoder
    with (
        refusing(name, "has no attention maps over all tokens, which two of the methods need"),
        eager_attention(encoder),
        encoder.embeddings.register_forward_hook(lambda *_: x),
    ):
        found = encoder(input_ids=tokens.ids, output_attentions=True)
        slopes = torch.autograd.grad(found.last_hidden_state.sum(), found.attentions)
        if {slope.shape[-2:] for slope in slopes} != {(x.shape[1],) * 2}:
            raise ValueError("the maps are not square")
