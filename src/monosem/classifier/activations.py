"""The last layer's activations on a cohort's text."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from monosem.classifier.model import Classifier
from monosem.cohorts.study import Cohort
from monosem.seeds import generator


@dataclass(frozen=True)
class Activations:
    """One row for each token of a field: special tokens and padding are not here."""

    h: Float[Tensor, "tokens width"]
    record: Int[Tensor, " tokens"]  # the row of the cohort, in ascending order
    field: Int[Tensor, " tokens"]
    is_value: Bool[Tensor, " tokens"]

    def record_means(self, per_token: Float[Tensor, "tokens n"]) -> Float[Tensor, "records n"]:
        """The mean over each record's tokens."""
        return torch.stack([p.mean(0) for p in per_token.split(self.record.bincount().tolist())])


@torch.no_grad()
def activations(classifier: Classifier, cohort: Cohort) -> Activations:
    """Everybody's activations, on the classifier's device."""
    tokens = classifier.tokenize(cohort.records())
    h = torch.cat([classifier.hidden(b)[b.content] for b in tokens.batches(classifier.device)])
    tokens = tokens.to(classifier.device)
    content = tokens.content
    return Activations(h, content.nonzero()[:, 0], tokens.field[content], tokens.is_value[content])


def within_tokens(classifier: Classifier, cohort: Cohort, budget: int, seed: int) -> Cohort:
    """A random sample of people whose records hold about `budget` tokens, or everybody."""
    shuffled = cohort.labels.index[generator(seed, "tokens").permutation(len(cohort))]
    probe = classifier.tokenize(cohort.select(shuffled[:32]).records())
    return cohort.select(shuffled[: max(2, budget * len(probe) // int(probe.content.sum()))])
