"""Attribution one block before the last layer, where the tail is no longer nearly linear."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from monosem.attribution.explanations import Key, Scores
from monosem.attribution.methods import Method
from monosem.attribution.patient import Patient, each_patient
from monosem.attribution.reference import Reference
from monosem.attribution.settings import AttributionSettings
from monosem.classifier.model import Classifier
from monosem.classifier.odds import log_odds
from monosem.cohorts.study import Cohort

Call = tuple[tuple[Any, ...], dict[str, Any]]


def last_block(classifier: Classifier) -> nn.Module:
    """The encoder's last transformer block."""
    return next(m for m in classifier.encoder.modules() if isinstance(m, nn.ModuleList))[-1]


def last_call(classifier: Classifier, x: Tensor) -> Call:
    """What the last block is given. ALBERT calls one block many times: the last call counts."""
    calls: list[Call] = []
    block = last_block(classifier)
    with block.register_forward_pre_hook(lambda _, a, k: calls.append((a, k)), with_kwargs=True):
        classifier.trunk(x)
    return calls[-1]


class BlockTail(nn.Module):
    """The last block and the head. Special tokens keep the states that they have for one input."""

    def __init__(self, classifier: Classifier, call: Call, content: Tensor, target: int) -> None:
        super().__init__()
        self.block, self.head = last_block(classifier), classifier.head
        self.norm = getattr(classifier.encoder, "final_norm", nn.Identity())
        self.call, self.content, self.target = call, content, target

    def forward(self, states: Float[Tensor, "n content width"]) -> Float[Tensor, " n"]:
        (own, *arguments), options = self.call
        whole = own.expand(len(states), -1, -1).index_copy(1, self.content, states)
        h = self.norm(self.block(whole, *arguments, **options))
        return log_odds(self.head(h[:, self.content].mean(1)), self.target)


class EarlierPatient(Patient):
    """A patient whose trunk ends, and whose tail begins, before the last block."""

    def trunk(self, x: Float[Tensor, "n tokens d"]) -> Float[Tensor, "n content width"]:
        parts = [last_call(self.classifier, part)[0][0] for part in x.split(self.per_pass)]
        return torch.cat(parts)[:, self.content]

    @cached_property
    def call(self) -> Call:
        """The last block's arguments for this patient."""
        return last_call(self.classifier, self.points[:1])

    def tail(self, target: int) -> nn.Module:
        return BlockTail(self.classifier, self.call, self.content, target)


def earlier_scores(
    classifier: Classifier,
    people: Cohort,
    reference: Reference,
    methods: Mapping[str, Method],
    settings: AttributionSettings,
    seed: int,
) -> dict[Key, Scores]:
    """Each method's token scores by `position`, for the patients alone and no neighbour."""
    scores: dict[str, list[Tensor]] = {name: [] for name in methods}
    for patient in each_patient(EarlierPatient, classifier, people, reference, settings, seed):
        x, target = patient.points[:1], int(classifier(patient.tokens).argmax())
        h = patient.trunk(x)[0]
        site = patient.unit_site(h, patient.line(x[0], h), target, by_token=True)
        for name, method in methods.items():
            scores[name].append(method(site).detach()[0].sum(-1).to("cpu", h.dtype))
    return {(name, "position"): pad_sequence(rows, True)[:, None] for name, rows in scores.items()}
