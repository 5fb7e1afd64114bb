"""What a record is compared with: the same wording, with typical values."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from monosem.attribution.settings import AttributionSettings
from monosem.classifier.model import Classifier
from monosem.classifier.tokens import Tokens
from monosem.cohorts.study import Cohort
from monosem.seeds import generator


@dataclass(frozen=True)
class Reference:
    """Each field's mean value embedding: over everybody first, then in each of a few patients."""

    values: Float[Tensor, "starts fields embedding"]

    def starts(self, x: Float[Tensor, "1 tokens embedding"], tokens: Tokens) -> Tensor:
        """x̄, then the baselines: x with every value token replaced."""
        return torch.where(tokens.is_value[..., None], self.values[:, tokens.field[0]], x)


@torch.no_grad()
def fit_reference(
    classifier: Classifier, fitting: Cohort, settings: AttributionSettings, seed: int
) -> Reference:
    """The reference and baselines, from people who are not tested."""
    tokens = classifier.tokenize(fitting.records())
    donors = generator(seed, "baselines").choice(len(fitting), settings.baselines).tolist()
    fields = len(fitting.fields)
    baselines = [_value_means(classifier, tokens[row : row + 1], fields) for row in donors]
    if settings.reference == "pad":
        pad = classifier.encoder.config.pad_token_id
        tokens = replace(tokens, ids=tokens.ids.masked_fill(tokens.is_value, pad))
    return Reference(torch.stack([_value_means(classifier, tokens, fields), *baselines]))


def _value_means(classifier: Classifier, tokens: Tokens, fields: int) -> Tensor:
    sums, counts = [], []
    for batch in tokens.batches(classifier.device):
        owner = torch.nn.functional.one_hot(batch.field[batch.is_value], fields).T
        x = classifier.embed(batch)[batch.is_value]
        sums.append(owner.to(x.dtype) @ x)
        counts.append(owner.sum(1, keepdim=True))
    return torch.stack(sums).sum(0) / torch.stack(counts).sum(0).clamp(min=1)
