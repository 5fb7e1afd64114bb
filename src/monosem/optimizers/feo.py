"""FEO, the faithful explanation optimizer: from one pass of the trunk to a score for each field."""

from collections.abc import Sequence
from pathlib import Path

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from monosem.attribution.patient import Patient
from monosem.classifier.model import Classifier
from monosem.classifier.tokens import field_means
from monosem.cohorts.study import Record
from monosem.core.devices import best_device
from monosem.core.game import all_log_odds
from monosem.core.storage import load_tensors, save_tensors
from monosem.sae.model import SparseAutoencoder

Inputs = Float[Tensor, "n fields units"]
Odds = Float[Tensor, "n classes"]
Codes = Float[Tensor, "n fields classes rank"]


def field_inputs(
    h: Float[Tensor, "n tokens width"],
    field: Int[Tensor, " tokens"],
    sae: SparseAutoencoder | None,
    kept: Int[Tensor, "fields units"],
) -> Inputs:
    """Each field's mean of the kept hidden units or, given an SAE, of its kept features."""
    means = field_means(sae.encode(h) if sae else h, field, len(kept))
    return means.take_along_dim(kept[None], 2)


class FEO(nn.Module):
    """φ_i = ⟨c_i(x), e_i(x) − ē_i⟩: a code for a field's value, weighed by the whole record."""

    kept: Tensor
    centre: Tensor
    scale: Tensor
    odds_centre: Tensor
    odds_scale: Tensor
    mean_code: Tensor

    def __init__(self, fields: int, units: int, classes: int, width: int, rank: int) -> None:
        super().__init__()
        self.sizes = [fields, units, classes, width, rank]
        self.first = nn.Parameter(0.3 * torch.randn(fields, units, width) / units**0.5)
        self.bias = nn.Parameter(torch.zeros(fields, width))
        self.second = nn.Parameter(0.1 * torch.randn(fields, width, classes, rank) / width**0.5)
        self.summary = nn.Linear(fields * width + 2 * classes, width)
        self.weigh = nn.Linear(width, fields * classes * rank)
        self.weigh.weight.data *= 0.1  # so that training starts from an additive explanation
        self.register_buffer("kept", torch.zeros(fields, units, dtype=torch.long))
        self.register_buffer("centre", torch.zeros(fields, units))
        self.register_buffer("scale", torch.ones(fields, 1))
        self.register_buffer("odds_centre", torch.zeros(classes))
        self.register_buffer("odds_scale", torch.ones(()))
        self.register_buffer("mean_code", torch.zeros(fields, classes, rank))

    def standardise(self, inputs: Inputs) -> Inputs:
        """The inputs as the network sees them."""
        return (inputs - self.centre) / self.scale

    def codes(self, x: Inputs, odds: Odds) -> tuple[Codes, Codes]:
        """e, in log-odds, and c, from standardised inputs."""
        z = nn.functional.gelu(torch.einsum("nfu,fuw->nfw", x, self.first) + self.bias)
        e = torch.einsum("nfw,fwcr->nfcr", z, self.second) * self.odds_scale
        o = (odds - self.odds_centre) / self.odds_scale
        summary = nn.functional.gelu(self.summary(torch.cat([z.flatten(1), o, o.abs()], 1)))
        return e, 1 + self.weigh(summary).view_as(e)

    def scores(self, e: Codes, c: Codes, odds: Odds) -> Float[Tensor, "n classes fields"]:
        """Shifted equally, so that they add up to the log-odds minus the cohort's mean."""
        phi = (c * (e - self.mean_code)).sum(-1).mT
        return phi + (odds - self.odds_centre - phi.sum(-1))[..., None] / phi.shape[-1]

    @torch.no_grad()
    def explain(
        self, patient: Patient, sae: SparseAutoencoder | None
    ) -> Float[Tensor, "points fields"]:
        """The predicted class's scores, for a patient and their neighbours."""
        h, field = patient.states[:, patient.content], patient.field
        odds = all_log_odds(patient.logits(patient.states))
        x = self.standardise(field_inputs(h, field, sae, self.kept))
        return self.scores(*self.codes(x, odds), odds)[:, odds[0].argmax()]

    def save(self, path: Path) -> None:
        """The weights, with what they standardise by."""
        save_tensors(path, self.state_dict(), sizes=self.sizes)

    @classmethod
    def load(cls, path: Path) -> "FEO":
        """A saved network, on the best device."""
        weights, about = load_tensors(path)
        network = cls(*about["sizes"])
        network.load_state_dict(weights)
        return network.requires_grad_(False).to(best_device())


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
