"""The chosen layer's activations on a cohort's text."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from monosem.classifier.model import Classifier, Logits, States
from monosem.classifier.tokens import Tokens
from monosem.cohorts.study import Cohort


@dataclass(frozen=True)
class Activations:
    """One row for each token of a field: special tokens and padding are not among them."""

    h: Float[Tensor, "tokens width"]
    record: Int[Tensor, " tokens"]  # the row of the cohort, in ascending order
    field: Int[Tensor, " tokens"]
    is_value: Bool[Tensor, " tokens"]
    tokens: Tokens
    special: Float[Tensor, "special_tokens width"]  # a tail with blocks reads them too

    def passes(self, h: Float[Tensor, "tokens width"]) -> Iterator[tuple[States, Tokens]]:
        """The records in batches for the tail, with these rows in the place of their own."""
        special = self.special
        for batch in self.tokens.batches(h.device):
            others, states = batch.mask & ~batch.content, h.new_zeros(*batch.ids.shape, h.shape[1])
            rows, marks = int(batch.content.sum()), int(others.sum())
            states[batch.content], h = h[:rows], h[rows:]
            states[others], special = special[:marks], special[marks:]
            yield states, batch

    def logits(self, classifier: Classifier, h: Float[Tensor, "tokens width"]) -> Logits:
        """Each record's logits, with these rows in the place of its own."""
        return torch.cat([classifier.tail(*batch) for batch in self.passes(h)])

    def record_means(self, per_token: Float[Tensor, "tokens n"]) -> Float[Tensor, "records n"]:
        """The mean over each record's tokens."""
        return torch.stack([p.mean(0) for p in per_token.split(self.record.bincount().tolist())])


@torch.no_grad()
def activations(classifier: Classifier, cohort: Cohort) -> Activations:
    """Everybody's activations, on the classifier's device."""
    tokens = classifier.tokenize(cohort.records())
    rows, special = [], []
    for batch in tokens.batches(classifier.device):
        h = classifier.hidden(batch)
        rows.append(h[batch.content])
        special.append(h[batch.mask & ~batch.content])
    tokens = tokens.to(classifier.device)
    content = tokens.content
    about = content.nonzero()[:, 0], tokens.field[content], tokens.is_value[content]
    return Activations(torch.cat(rows), *about, tokens, torch.cat(special))


def within_tokens(classifier: Classifier, cohort: Cohort, budget: int, seed: int) -> Cohort:
    """A random sample of people whose records hold about `budget` tokens, or everybody."""
    probe = classifier.tokenize(cohort.shuffled(32, seed).records())
    return cohort.shuffled(max(2, budget * len(probe) // int(probe.content.sum())), seed)
