"""On notes, a unit is named by the few words that hold most of its activation."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from monosem.classifier.activations import Activations
from monosem.cohorts.disclosure import shared_words
from monosem.cohorts.levels import Levels
from monosem.cohorts.study import Cohort
from monosem.core.storage import Tensors
from monosem.sae.model import SparseAutoencoder
from monosem.sae.naming import Evidence

WORDS = 3  # in a name, at most
LEAST = 0.1  # of the first word's activation, for another word to join the name


def vocabulary(people: Cohort) -> list[Levels]:
    """What a name may hold: the words that many people share, and the ordinary fields' wordings."""
    wordings = {field.wording for field in people.fields if field.kind != "note"}
    return [Levels((), 0, tuple(sorted(shared_words(people) | wordings)), ())]


@dataclass(frozen=True)
class WordNames(Tensors):
    """Each unit's words, as places in the vocabulary. −1 fills a shorter name."""

    places: Int[Tensor, "units words"]
    diffuse: Bool[Tensor, " units"]  # whether most of its activation is on other words

    def words(self, people: Cohort, levels: list[Levels]) -> list[str]:
        """The names. A few words would mislead for a diffuse unit, which is called so."""
        nearest = zip(self.nearest(people, levels), self.diffuse.tolist(), strict=True)
        return ["many words" if diffuse else words for words, diffuse in nearest]

    def nearest(self, people: Cohort, levels: list[Levels]) -> list[str]:
        """Each unit's words, such as `apoptosis / apoptotic`."""
        named = ([levels[0].words[p] for p in own if p >= 0] for own in self.places.tolist())
        return [" / ".join(words) or "no shared word" for words in named]


@dataclass(frozen=True)
class WordEvidence(Evidence):
    """`inside` is the activation on the name's words, and `level` the strongest of them."""

    def correlation(self) -> Float[Tensor, " units"]:
        """A word has no range of values, so purity is the share of activation alone."""
        return torch.ones(self.inside.shape[1])


def _by_word(
    sae: SparseAutoencoder, found: Activations, people: Cohort, levels: list[Levels]
) -> Iterator[tuple[Int[Tensor, " words"], Float[Tensor, "words units"]]]:
    """Each person's distinct words, with the activation on each. Rare words are all −1."""
    places, sizes = {w: n for n, w in enumerate(levels[0].words)}, found.record.bincount().tolist()
    rows = zip(found.h.split(sizes), found.field.split(sizes), people.unit_names(), strict=True)
    for h, unit, names in rows:
        words = torch.tensor([places.get(name, -1) for name in names])[unit.cpu()]
        distinct, row = words.unique(return_inverse=True)
        active = sae.encode(h).cpu()
        yield distinct, active.new_zeros(len(distinct), active.shape[1]).index_add(0, row, active)


def name_by_words(
    sae: SparseAutoencoder, found: Activations, people: Cohort, levels: list[Levels]
) -> WordNames:
    """The words on which each unit is most active."""
    mass = torch.zeros(len(levels[0]) + WORDS + 1, len(sae.decoder))
    for words, active in _by_word(sae, found, people, levels):
        mass[words] += active.float()
    top, places = mass[:-1].topk(WORDS, 0)
    named = top > LEAST * top[0]
    return WordNames(places.where(named, -1).T, 2 * (top * named).sum(0) < mass.sum(0))


def word_evidence(
    sae: SparseAutoencoder,
    found: Activations,
    people: Cohort,
    levels: list[Levels],
    names: WordNames,
) -> WordEvidence:
    """The units' activations on these people's notes, on their names' words and in all."""
    rows = []
    for words, active in _by_word(sae, found, people, levels):
        named = (words[:, None, None] == names.places).any(-1) & (words >= 0)[:, None]
        inside = active * named
        strongest = words[inside.argmax(0)].where(inside.any(0), -1)
        rows.append((inside.sum(0), active.sum(0), strongest, named.any(0)))
    return WordEvidence(*map(torch.stack, zip(*rows, strict=True)))
