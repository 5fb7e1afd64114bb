"""How purely a unit marks one range of one field, and the dictionaries that it is compared with."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from monosem.classifier.activations import Activations
from monosem.classifier.tokens import field_means
from monosem.cohorts.levels import Levels
from monosem.cohorts.study import SMALLEST_COUNT, Cohort
from monosem.core.game import pearson
from monosem.core.storage import Tensors
from monosem.sae.model import SparseAutoencoder, TopK

DIFFUSE = "many fields"


@dataclass(frozen=True)
class Names(Tensors):
    """Each unit's field and range of levels. A unit with no name has the empty range."""

    field: Int[Tensor, " units"]
    low: Int[Tensor, " units"]
    high: Int[Tensor, " units"]
    diffuse: Bool[Tensor, " units"]  # whether most of its activation is on other fields

    def words(self, people: Cohort, levels: list[Levels]) -> list[str]:
        """The names. One field's would mislead for a diffuse unit, which is called so."""
        nearest = zip(self.nearest(people, levels), self.diffuse.tolist(), strict=True)
        return [DIFFUSE if diffuse else words for words, diffuse in nearest]

    def nearest(self, people: Cohort, levels: list[Levels]) -> list[str]:
        """Each unit's field and range, such as `delayed recall, 3 or less`."""
        ranges = zip(self.field.tolist(), self.low.tolist(), self.high.tolist(), strict=True)
        return [
            f"{people.fields[f].wording}, {levels[f].name(a, b) if a <= b else 'any value'}"
            for f, a, b in ranges
        ]


@dataclass(frozen=True)
class Evidence(Tensors):
    """What each unit did in each person's record."""

    inside: Float[Tensor, "people units"]  # the mean activation on its own field's span
    total: Float[Tensor, "people units"]  # the same, summed over all fields
    level: Int[Tensor, "people units"]  # of the person's value in the unit's field
    fits: Bool[Tensor, "people units"]  # whether the name describes that value

    def correlation(self) -> Float[Tensor, " units"]:
        """Of a unit's activation on its field, with being described by its name."""
        return _correlation(self.inside, self.fits.float())


def _cells(sae: SparseAutoencoder, found: Activations, fields: int) -> Iterator[Tensor]:
    sizes = found.record.bincount().tolist()
    for h, field in zip(found.h.split(sizes), found.field.split(sizes), strict=True):
        yield field_means(sae.encode(h), field, fields).cpu()


def _correlation(a: Float[Tensor, "people units"], b: Tensor) -> Tensor:
    """Along the people. A side that does not vary marks nothing, and scores zero."""
    return pearson(a.T, b.T).nan_to_num()


def name_units(
    sae: SparseAutoencoder, found: Activations, people: Cohort, levels: list[Levels]
) -> Names:
    """The field where each unit is most active, and the range that it correlates with best."""
    mass = torch.zeros(len(people.fields), len(sae.decoder))
    for cell in _cells(sae, found, len(people.fields)):
        mass += cell
    field, low = mass.argmax(0), torch.ones(len(sae.decoder), dtype=torch.long)
    high, diffuse = torch.zeros_like(low), 2 * mass.amax(0) < mass.sum(0)
    seen = evidence(sae, found, people, levels, Names(field, low, high, diffuse))
    for f, own in enumerate(levels):
        units = ((field == f) & ((seen.inside > 0).sum(0) >= SMALLEST_COUNT)).nonzero()[:, 0]
        if len(units) and len(own):
            ranges, level = torch.tensor(own.ranges()), seen.level[:, units[:1]]
            within = ((level >= ranges[:, 0]) & (level <= ranges[:, 1])).float()
            active = seen.inside[:, units]
            r = torch.stack([_correlation(active, column[:, None]) for column in within.T])
            best, place = r.max(0)
            low[units[best > 0]], high[units[best > 0]] = ranges[place[best > 0]].T
    return Names(field, low, high, diffuse)


def evidence(
    sae: SparseAutoencoder, found: Activations, people: Cohort, levels: list[Levels], names: Names
) -> Evidence:
    """The units' activations on these people, beside what their names say."""
    cells = _cells(sae, found, len(people.fields))
    pairs = [(cell.gather(0, names.field[None])[0], cell.sum(0)) for cell in cells]
    inside, total = map(torch.stack, zip(*pairs, strict=True))
    codes = [own.of(people.values[f.name]) for own, f in zip(levels, people.fields, strict=True)]
    level = torch.from_numpy(np.stack(codes, 1))[:, names.field]
    return Evidence(inside, total, level, (level >= names.low) & (level <= names.high))


def purity(seen: Evidence) -> pd.DataFrame:
    """A row a unit. Purity is its field's share of its activation, times its range's correlation.

    Precision is the share of its activation that the name describes. Recall is the share of the
    described people on whose value it fires.
    """
    mass, hits = seen.total.sum(0), ((seen.inside > 0) & seen.fits).sum(0)
    share = seen.inside.sum(0) / mass
    correlation = seen.correlation()
    columns = {
        "weight": mass / mass.sum(),
        "field_share": share,
        "range_correlation": correlation,
        "purity": share * correlation,
        "precision": (seen.inside * seen.fits).sum(0) / mass,
        "recall": hits / seen.fits.sum(0),
        "fired": (seen.inside > 0).sum(0),
        "described": seen.fits.sum(0),
        "hits": hits,
    }
    return pd.DataFrame({name: column.numpy() for name, column in columns.items()})


def mean_purity(seen: Evidence) -> float:
    """The units' purities, weighted by their activation, so that rare units cannot flatter it."""
    return float((seen.inside.sum(0) * seen.correlation()).sum() / seen.total.sum())


def control_dictionaries(
    sae: SparseAutoencoder, h: Float[Tensor, "tokens width"], seed: int
) -> dict[str, SparseAutoencoder]:
    """Neurons and principal components, each with both signs, and an SAE as it starts out."""
    x, width = sae.standardise(h), h.shape[1]
    active = max(1, round(float(sae.encode(h[:2_048]).sign().sum(1).mean())))
    neurons = torch.diag(1 / x.std(0).clamp(min=1e-6))
    components = torch.linalg.eigh(x.T.cov().cpu()).eigenvectors.T.to(h.device)
    draws = torch.Generator().manual_seed(seed)
    random = torch.randn(len(sae.decoder), width, generator=draws).to(h.device)
    directions = {
        "untrained": torch.nn.functional.normalize(random, dim=1),
        "neurons": torch.cat([neurons, -neurons]),
        "components": torch.cat([components, -components]),
    }
    return {name: _keeping_largest(sae, rows, active) for name, rows in directions.items()}


def _keeping_largest(like: SparseAutoencoder, directions: Tensor, k: int) -> SparseAutoencoder:
    features, width = directions.shape
    control = TopK(width, features, k).requires_grad_(False).to(directions.device)
    control.encoder.copy_(directions)
    control.decoder.copy_(directions)
    control.centre, control.scale = like.centre, like.scale
    return control
