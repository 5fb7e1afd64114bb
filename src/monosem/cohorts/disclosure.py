"""What may be published about restricted people. The whole rule is here.

It follows OpenSAFELY's: counts up to 7 are hidden and the others are rounded to 5. With those two
numbers, a total minus the other counts cannot single out a count from 1 to 6. Pages that describe
people never see them: they are made from `stand_in`, so no sum or difference of their figures can
hold more than it does.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from monosem.cohorts.assemble import SHARES
from monosem.cohorts.notes import words
from monosem.cohorts.study import SMALLEST_COUNT, UNKNOWN, Cohort, Field, Step, Study, numbers_of
from monosem.cohorts.tables.cells import each, number_text, value_key
from monosem.core.seeds import generator

HIDDEN, STEP = 7, 5  # the largest count that is hidden, and what the others are rounded to
# Ratios of counts of people. At chance, PR-AUC is the share of the positive class.
COUNTED = ("accuracy", "f1", "pr_auc", "spliced_accuracy", "changed_share")
_WORDS, _SENTENCE = 60, 10  # in a made-up note, and in each of its sentences


@dataclass
class Rule:
    """Once a notebook has read restricted data, the rule holds for all that it shows."""

    holds: bool = False

    @contextmanager
    def set_to(self, holds: bool) -> Iterator[None]:
        """For a private page, or for text that is written outside a notebook."""
        before, self.holds = self.holds, holds
        try:
            yield
        finally:
            self.holds = before


RULE = Rule()


def rounded(n: int) -> int:
    """A count as it may be published. A hidden one is 0."""
    return STEP * round(n / STEP) if n > HIDDEN else 0


def count(n: int) -> str:
    """A number of people or images, for a page."""
    if not RULE.holds:
        return f"{n:,}"
    return f"{rounded(n):,}" if rounded(n) else f"< {HIDDEN + 1}"


def total(n: int) -> str:
    """The same for a count of a stand-in. That may lack a class, so a small one is no bound."""
    return count(n) if n > HIDDEN or not RULE.holds else "hidden"


def splits_well(some: int, n: int) -> bool:
    """Whether figures may rest on some of `n` people: neither they nor the rest are few."""
    return min(some, n - some) > HIDDEN or not RULE.holds


def share(part: float, n: int) -> float:
    """A share of `n` people, as the ratio of two rounded counts."""
    if not (RULE.holds and math.isfinite(part)):
        return part
    groups = rounded(n) // STEP
    return round(round(part * groups) / groups, 2) if groups else math.nan


def enough(n: int) -> bool:
    """Whether a summary of what the model does for `n` people may be shown."""
    return n >= SMALLEST_COUNT or not RULE.holds


def publishable(tidy: pd.DataFrame) -> pd.DataFrame:
    """The rows that summarise enough people, `n` of them each."""
    return tidy[tidy.n.map(enough).astype(bool)]


def publishable_scores(tidy: pd.DataFrame) -> pd.DataFrame:
    """A model's `value` of each `metric` on `n` people, from which no count follows."""

    def coarse(metric: str, value: float, n: int) -> float:
        if metric == "roc_auc" and RULE.holds:
            return round(value, 2) if enough(n) else math.nan
        return share(value, n) if metric in COUNTED else value

    return tidy.assign(value=list(map(coarse, tidy.metric, tidy.value, tidy.n)))


def stand_in(study: Study) -> Study:
    """The study as its pages may describe it: itself, unless it is restricted."""
    if not study.restricted:
        return study
    cohorts = {split: _coarse_cohort(people, split) for split, people in study.cohorts.items()}
    flow: list[Step] = []
    moved: dict[int, int] = {}  # rows that leave one cohort to be read as the other count once
    for kept in reversed(cohorts.values()):
        steps = [step for step in study.flow if step.cohort == kept.name]
        flow[:0] = coarse = _coarse_flow(steps, len(kept), moved)
        moved = {
            a.people: b.people for a, b in zip(steps, coarse, strict=True) if a.action == "read"
        }
    lacking = [
        f"The counts and figures of {c.name} leave out each class of under {HIDDEN + 1} people."
        for c in cohorts.values()
        if c.labels.nunique() < len(c.classes)
    ]
    return replace(study, cohorts=cohorts, flow=tuple(flow), left_out=(*study.left_out, *lacking))


def _coarse_flow(steps: list[Step], kept: int, moved: dict[int, int]) -> list[Step]:
    """Totals are sums of rounded counts. A count that is hidden stays, as 1."""

    def people(step: Step) -> int:
        if step.action == "dropped":
            return moved.get(step.people, rounded(step.people))
        if step.action == "read":
            return kept + sum(rounded(people(s)) for s in steps if s.action == "dropped")
        # Nearly all count as all, or the few who are left could be counted.
        everybody = step.action == "kept" or rounded(step.people) > max(0, kept - HIDDEN)
        return kept if everybody else rounded(step.people)

    return [replace(step, people=people(step) or min(1, step.people)) for step in steps]


def _coarse_cohort(people: Cohort, split: str) -> Cohort:
    """Each class in fives. A column describes its class, but a row is nobody's record."""
    sizes = {name: rounded(int((people.labels == name).sum())) for name in people.classes}
    people = people.select(people.labels.index[people.labels.map(sizes) > 0])
    labels = pd.Series([name for name, n in sizes.items() for _ in range(n)], dtype=str)
    ids = labels.index = pd.Index(map(str, labels.index), dtype=str, name="id")
    parts, ends = np.array(list(SHARES[split])), np.cumsum(list(SHARES[split].values()))
    places = [(i + 0.5) / n for n in sizes.values() for i in range(n)]

    def coarse(column: pd.Series, kind: str) -> pd.Series:
        if kind == "note":  # only its length is described, so one word is repeated that often
            lengths = each(column[column != UNKNOWN], lambda note: str(len(words(note))))
            return each(coarse(lengths, "number"), _filler).astype(str)
        known = _without_the_rare(column[column != UNKNOWN], kind)
        cells: list[str] = []
        for name, n in sizes.items():
            own = known[people.labels[known.index] == name].to_numpy()
            fives = rounded(len(own)) // STEP
            middles = own[((np.arange(fives) + 0.5) * len(own) / max(1, fives)).astype(int)]
            cells += [*middles.repeat(STEP), *[UNKNOWN] * (n - STEP * fives)]
        return pd.Series(cells, ids, str)

    values = pd.DataFrame({f.name: coarse(people.values[f.name], f.kind) for f in people.fields})
    ages = people.ages
    if ages is not None:
        texts = ages[people.labels.index].dropna().map(number_text)
        ages = pd.to_numeric(coarse(texts, "number"), errors="coerce")
    in_parts = pd.Series(parts[np.searchsorted(ends, places)], ids)
    return replace(people, values=values, labels=labels, parts=in_parts, ages=ages, evidence=None)


def _filler(length: str) -> str:
    return length if length == UNKNOWN else " ".join(["word"] * max(1, round(float(length))))


def shared_words(people: Cohort) -> frozenset[str]:
    """The case-folded words that pages may show: those in the notes of more than 7 people."""
    return frozenset(_users(people, RULE.holds))


def _users(people: Cohort, strict: bool = True) -> dict[str, int]:
    """How many people use each shared word. A note that was pasted for several counts once.

    Many rows may be about one person, whose name or number they then share. So a word that has a
    capital or a digit does not count, if `strict`.
    """
    names = [field.name for field in people.fields if field.kind == "note"]
    met, users = {UNKNOWN}, Counter[str]()
    for notes in people.values[names].to_numpy(dtype=object):
        new = {key: note for note in notes if (key := value_key(note)) not in met}
        met.update(new)
        used = {note[a:b] for note in new.values() for a, b in words(note)}
        plain = (w for w in used if w == w.lower() and not any(map(str.isdigit, w)))
        users.update({word.casefold() for word in (plain if strict else used)})
    return {word: n for word, n in users.items() if n > HIDDEN}


def _without_the_rare(known: pd.Series, kind: str) -> pd.Series:
    """The values in order. The few who hold a rare or an extreme one join their neighbours."""
    if kind == "text" or len(known) <= 2 * HIDDEN:
        return known[:0]
    if kind == "category":
        counts = known.value_counts().sort_index()
        common = known.where(known.map(counts) > HIDDEN, counts.idxmax())
        return common.sort_values() if counts.max() > HIDDEN else known[:0]
    numbers = numbers_of(known).sort_values()
    numbers = numbers.clip(numbers.iloc[HIDDEN], numbers.iloc[-1 - HIDDEN])
    low, middle, high = numbers.quantile([0.25, 0.5, 0.75], interpolation="nearest")
    # Two significant figures, or more where the people differ by less, as years of birth do.
    sizes = [size for size in (abs(middle) / 10, (high - low or np.ptp(numbers)) / 2) if size]
    numbers = numbers.round(-math.floor(math.log10(min(sizes, default=1))))
    return numbers.map({value: number_text(value + 0.0) for value in numbers.unique()})


def made_up(cohort: Cohort, seed: int) -> Cohort:
    """One record typical of each class, from the stand-ins of the people who are not tested.

    A class of too few gets one typical of everybody. A record that somebody has is altered.
    """
    untested = cohort.select(cohort.parts.index[cohort.parts != "test"])
    coarse = _coarse_cohort(untested, "iid")
    as_one = replace(untested, classes=("",), labels=pd.Series("", untested.labels.index))
    real, rows = set(cohort.values.itertuples(index=False, name=None)), []
    notes = {f.name: _made_up_notes(f, cohort, seed) for f in cohort.fields if f.kind == "note"}
    for name in cohort.classes:
        members = coarse.values[coarse.labels == name]
        members = members if len(members) else _coarse_cohort(as_one, "iid").values
        row = [
            notes[field.name][name] if field.name in notes else _typical(field, members[field.name])
            for field in cohort.fields
        ]
        options = _alterations(row, generator(seed, "made up", name))
        rows.append(next(option for option in options if tuple(option) not in real))
    ids = pd.Index([f"made-up {number + 1}" for number in range(len(rows))], name="id")
    values = pd.DataFrame(rows, ids, cohort.values.columns)
    labels, parts = pd.Series(cohort.classes, ids), pd.Series("test", ids)
    return Cohort(cohort.name, cohort.fields, cohort.classes, values, labels, parts)


def _made_up_notes(field: Field, cohort: Cohort, seed: int) -> dict[str, str]:
    """For each class, its commonest shared words in an order that nobody wrote."""
    untested = replace(cohort.select(cohort.parts.index[cohort.parts != "test"]), fields=(field,))
    chosen = {}
    for name in cohort.classes:
        members = untested.select(untested.labels.index[untested.labels == name])
        users = _users(members) or _users(untested)
        spelt = [word for word in users if word[0].isalpha()]
        chosen[name] = sorted(spelt, key=lambda word: (-rounded(users[word]), word))[:_WORDS]

    wanted, written = {word for own in chosen.values() for word in own}, set[tuple[str, ...]]()
    names = [own.name for own in cohort.fields if own.kind == "note"]
    for note in set(cohort.values[names].to_numpy(dtype=object).flat):
        own = [note[a:b].casefold() for a, b in words(note) if note[a].isalnum()]
        written.update(filter(wanted.issuperset, zip(own, own[1:], own[2:], strict=False)))
    notes = {}
    for name, own in chosen.items():
        said: list[str] = []
        for word in generator(seed, "made up", name, field.name).permutation(sorted(own)).tolist():
            said += [word] * ((*said[-2:], word) not in written)
        sentences = (" ".join(said[at : at + _SENTENCE]) for at in range(0, len(said), _SENTENCE))
        notes[name] = " ".join(f"{sentence}." for sentence in sentences) or UNKNOWN
    return notes


def _typical(field: Field, members: pd.Series) -> str:
    known = members[members != UNKNOWN]
    if known.empty:
        return UNKNOWN
    if field.kind == "category":
        return known.mode().iloc[0]
    middle = round(known.astype(float).median(), known.str.partition(".")[2].str.len().max())
    return number_text(middle if abs(middle) < 10_000 else float(f"{middle:.3g}"))


def _alterations(row: list[str], random: np.random.Generator) -> Iterator[list[str]]:
    """The record itself, then records further and further from it, without end."""
    yield row
    order = random.permutation(len(row))
    for blanks in range(1, len(row) + 1):
        for start in range(len(row)):
            hidden = set(np.roll(order, -start)[:blanks])
            yield [UNKNOWN if place in hidden else value for place, value in enumerate(row)]
    # Somebody has every one of those, so invent a value. A number suits a field of any kind.
    for number in itertools.count():
        yield [f"{number}.001", *row[1:]]
