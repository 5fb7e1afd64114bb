"""FEO, the faithful explanation optimizer: from one pass of the trunk to a score for each field.

It learns from the classifier's answers to swaps.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import pandas as pd
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from monosem.attribution.patient import Patient, Reference, each_patient
from monosem.classifier.model import Classifier
from monosem.classifier.tokens import field_means
from monosem.cohorts.study import Cohort, Record
from monosem.core.devices import mixed_precision
from monosem.core.game import all_log_odds
from monosem.core.progress import progress
from monosem.core.storage import Network
from monosem.core.training import ShuffledBatches, is_check, trapezoid
from monosem.metrics.scores import gini, relative_change
from monosem.optimizers.queries import Queries
from monosem.sae.model import SparseAutoencoder
from monosem.settings import AttributionSettings, FEOSettings

Inputs = Float[Tensor, "n fields units"]
Odds = Float[Tensor, "n classes"]
Codes = Float[Tensor, "n fields classes rank"]
PROBE = 96  # people on whom the SAE's features are chosen
CHECKS, DROPOUT, DECAY = 20, 0.1, 0.1


def field_inputs(
    h: Float[Tensor, "n tokens width"],
    field: Int[Tensor, " tokens"],
    sae: SparseAutoencoder | None,
    kept: Int[Tensor, "fields units"],
) -> Inputs:
    """Each field's mean of the kept hidden units or, given an SAE, of its kept features."""
    means = field_means(sae.encode(h) if sae else h, field, len(kept))
    return means.take_along_dim(kept[None], 2)


class FEO(Network):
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


@dataclass(frozen=True)
class Readings:
    """What FEO reads of each person, at their own record and at one neighbour."""

    kept: Int[Tensor, "fields units"]
    inputs: Float[Tensor, "2 people fields units"]
    odds: Float[Tensor, "2 people classes"]


@torch.no_grad()
def read_people(
    classifier: Classifier,
    people: Cohort,
    reference: Reference,
    saes: Mapping[str, SparseAutoencoder | None],
    settings: AttributionSettings,
    seed: int,
) -> dict[str, Readings]:
    """The readings by each route. They share the passes of the trunk."""
    one = settings.model_copy(update={"neighbours": 1})
    patients = each_patient(people, classifier, reference, one, seed)
    inputs, logits = {route: list[Tensor]() for route in saes}, []
    with mixed_precision(classifier.device):
        probe = list(islice(patients, PROBE))
        kept = {route: _most_varied(probe, sae, len(people.fields)) for route, sae in saes.items()}
        for patient in chain(probe, patients):
            h, field = patient.states[:, patient.content], patient.field
            logits.append(patient.logits(patient.states))
            for route, sae in saes.items():
                inputs[route].append(field_inputs(h, field, sae, kept[route]))
    odds = all_log_odds(torch.stack(logits, 1).float())
    return {r: Readings(kept[r], torch.stack(inputs[r], 1).float(), odds) for r in saes}


def _most_varied(probe: list[Patient], sae: SparseAutoencoder | None, fields: int) -> Tensor:
    """For each field, as many features as the layer has units: both routes get one network."""
    sums = squares = torch.zeros(())
    for patient in probe:
        h, field = patient.states[0, patient.content], patient.field
        means = field_means(sae.encode(h) if sae else h, field, fields).float()
        sums, squares = sums + means, squares + means.square()
    spread = squares - sums.square() / len(probe)
    return spread.argsort(dim=1, descending=True, stable=True)[:, : h.shape[-1]]


class Terms(NamedTuple):
    """What a loss can be made of, on one batch."""

    swap_error: Tensor  # E (Σ_S ⟨c(x), e(x) − e(d)⟩ − Δ)² / E Δ²
    instability: Tensor  # ‖φ − φ′‖ / ‖φ‖
    gini: Tensor
    phi: Float[Tensor, "people classes fields"]

    def curves(self) -> dict[str, Tensor]:
        """The terms that are followed through the training."""
        return {name: term for name, term in self._asdict().items() if term.ndim == 0}


def train_feo(
    read: Readings,
    queries: Queries,
    loss: Callable[[Terms], Tensor],
    settings: FEOSettings,
    seed: int,
) -> tuple[FEO, pd.DataFrame]:
    """A trained FEO, and its training curves. `read` is of the people in the queries."""
    torch.manual_seed(seed)
    _, people, fields, units = read.inputs.shape
    device, odds = read.inputs.device, read.odds
    feo = FEO(fields, units, odds.shape[-1], settings.width, settings.rank).to(device)
    feo.kept, feo.centre, feo.odds_centre = read.kept, read.inputs[0].mean(0), odds[0].mean(0)
    feo.scale = read.inputs[0].var(0).mean(-1, keepdim=True).sqrt().clamp(min=1e-6)
    feo.odds_scale = odds[0].std(0).mean().clamp(min=1e-6)
    x = feo.standardise(read.inputs)
    patient, donor, subset, drop = (
        t.to(device) for t in (queries.patient, queries.donor, queries.subset, queries.drop)
    )
    size = drop.square().mean().clamp(min=1e-12)
    optimizer = torch.optim.AdamW(feo.parameters(), settings.learning_rate, weight_decay=DECAY)
    schedule = trapezoid(optimizer, settings.steps, rise=0.05, fall=0.7)
    batches, curve = ShuffledBatches(people, settings.batch_size, seed), []

    @torch.no_grad()
    def everybody() -> Tensor:
        """The codes that the donors bring. Each person learns theirs when they are the patient."""
        e = feo.codes(x[0], odds[0])[0]
        feo.mean_code = e.mean(0)
        return e

    for step in progress(range(1, settings.steps + 1), "FEO"):
        rows, given = next(batches).sort().values.to(device), everybody()
        asked = torch.isin(patient, rows)
        place = torch.searchsorted(rows, patient[asked])
        # A record and its neighbour lose the same units, or the loss of them would count as change.
        shown = torch.nn.functional.dropout(x.new_ones(len(rows), 1, units), DROPOUT)
        (e, c), neighbour = (feo.codes(x[i, rows] * shown, odds[i, rows]) for i in (0, 1))
        change = (c[place] * (e[place] - given[donor[asked]])).sum(-1)
        error = (change * subset[asked, :, None]).sum(1) - drop[asked]
        phi = [feo.scores(e, c, odds[0, rows]), feo.scores(*neighbour, odds[1, rows])]
        terms = Terms(
            swap_error=error.square().sum() / max(1, error.numel()) / size,
            instability=relative_change(torch.stack(phi, -2)).nan_to_num(0, 0).mean(),
            gini=gini(phi[0]).nanmean(),
            phi=phi[0],
        )
        loss(terms).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if is_check(step, settings.steps, CHECKS):
            curve += [(step, people, name, term.item()) for name, term in terms.curves().items()]
    everybody()
    return feo.requires_grad_(False), pd.DataFrame(curve, columns=["step", "n", "metric", "value"])
