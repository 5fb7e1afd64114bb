"""Teaching FEO from the classifier's answers to swaps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import pandas as pd
import torch
from jaxtyping import Float, Int
from torch import Tensor

from monosem.attribution.patient import Patient, Reference, each_patient
from monosem.classifier.model import Classifier
from monosem.classifier.tokens import field_means
from monosem.cohorts.study import Cohort
from monosem.core.devices import mixed_precision
from monosem.core.game import all_log_odds
from monosem.core.progress import progress
from monosem.core.training import is_check, shuffled_batches, trapezoid
from monosem.metrics.scores import gini, relative_change
from monosem.optimizers.feo import FEO, field_inputs
from monosem.optimizers.queries import Queries
from monosem.sae.model import SparseAutoencoder
from monosem.settings import AttributionSettings, FEOSettings

PROBE = 96  # people on whom the SAE's features are chosen
CHECKS, DROPOUT, DECAY = 20, 0.1, 0.1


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
    batches, curve = shuffled_batches(people, settings.batch_size, seed), []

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
