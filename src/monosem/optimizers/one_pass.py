"""Many people's predictions and FEO scores, from one pass of the trunk each."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from monosem.classifier.model import Classifier
from monosem.classifier.odds import all_log_odds
from monosem.cohorts.text import Record
from monosem.optimizers.feo import FEO, field_inputs
from monosem.sae.model import SparseAutoencoder


@torch.no_grad()
def logits_and_feo(
    classifier: Classifier, records: Sequence[Record], feo: FEO, sae: SparseAutoencoder | None
) -> tuple[Float[Tensor, "records classes"], Float[Tensor, "records fields"]]:
    """The logits and the predicted class's scores, on the CPU."""
    parts, inputs = [], []
    for batch in classifier.tokenize(records).batches(classifier.device):
        h = classifier.hidden(batch)
        parts.append(classifier.tail(h, batch))
        # The SAE takes a third less time over a whole batch than over each record in turn.
        units = sae.encode(h[batch.content]) if sae else h[batch.content]
        sizes = batch.content.sum(1).tolist()
        fields = batch.field[batch.content].split(sizes)
        for own, field in zip(units.split(sizes), fields, strict=True):
            inputs.append(field_inputs(own[None], field, None, feo.kept))
    logits = torch.cat(parts)
    odds = all_log_odds(logits)
    phi = feo.scores(*feo.codes(feo.standardise(torch.cat(inputs)), odds), odds)
    return logits.cpu(), phi[torch.arange(len(phi)), logits.argmax(1)].cpu()
