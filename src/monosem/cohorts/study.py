"""What the loaders hand on: cohorts, their records as text with spans, and how they came about."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby
from typing import Any, Literal, NamedTuple, Self

import pandas as pd

from monosem.cohorts.notes import sentence_ends, words
from monosem.core.seeds import derive, generator
from monosem.errors import UserError

UNKNOWN = "unknown"  # how a missing value is written; the text is never imputed
UNITS = ("word", "sentence")  # of a note
CHECK = "Kept, but check the field: "  # opens the reason of a step that changes nothing
_LISTED = 8  # fields on a line of the summary
# docs/your-table.md and docs/explain.md state the same figures.
LIMITS = {
    "megabytes": 500,
    "rows": 500_000,
    "fields": 500,
    "classes": 20,
    "people": 100_000,  # to explain at once
    "reports": 10_000,
    "characters": 30_000,  # in one record: about what ModernBERT's 8,192 tokens hold
    "characters with notes": 100_000,  # which are read in windows
}


def check_limit(unit: str, found: int, where: object, fix: str) -> None:
    """Refuse input that is past a limit."""
    if found > LIMITS[unit]:
        raise UserError(f"{where} has {found:,} {unit}, and the limit is {LIMITS[unit]:,}. {fix}")


@dataclass(frozen=True)
class Field:
    """One column of a cohort. Read the values of a `number` field with `numbers_of`."""

    name: str
    wording: str
    subgroup: str
    kind: Literal["number", "category", "text", "note"]


def numbers_of(values: pd.Series) -> pd.Series:
    """A number field's values as floats: NaN if unknown, and 5 for a bound such as <5 or >=5."""
    return values.astype(str).str.lstrip("<>=").replace(UNKNOWN, "nan").astype(float)


class Span(NamedTuple):
    """A field covers `text[start:end]`, and its value `text[value_start:value_end]`."""

    start: int
    value_start: int
    value_end: int
    end: int


@dataclass(frozen=True)
class Record:
    """One person's text. Its spans are its units, in order: a field, or a word of a note."""

    text: str
    spans: tuple[Span, ...]
    owners: tuple[int, ...]  # each span's place among the fields
    # Only a record with a note has these two. An ordinary field is a sentence of its own.
    sentences: tuple[int, ...] = ()
    cells: tuple[int, ...] = ()  # where each field's value starts in the text

    @property
    def has_notes(self) -> bool:
        """Whether its units are its own, and not the same fields as everybody's."""
        return bool(self.cells)

    def by(self, unit: str) -> "Record":
        """The same text, with words or with sentences as its units."""
        if unit not in UNITS:
            raise UserError(f"There is no unit {unit!r}. Choose word or sentence.")
        if unit == "word" or not self.has_notes:
            return self
        runs = [list(run) for _, run in groupby(range(len(self.spans)), self.sentences.__getitem__)]
        spans = (Span(*self.spans[run[0]][:2], *self.spans[run[-1]][2:]) for run in runs)
        owners = tuple(self.owners[run[0]] for run in runs)
        return Record(self.text, tuple(spans), owners, tuple(range(len(runs))), self.cells)

    def cell_offsets(self) -> list[tuple[int, int]]:
        """Where each span's value starts and ends in its own cell."""
        pairs = zip(self.spans, (self.cells[owner] for owner in self.owners), strict=True)
        return [(span.value_start - cell, span.value_end - cell) for span, cell in pairs]

    def keeping(self, kept: Sequence[bool]) -> "Record":
        """The text of these units alone, as one span."""
        if all(kept):
            return self
        text, follows = "", True
        for span, stays in zip(self.spans, kept, strict=True):
            if stays:
                piece = self.text[span.start : span.end]
                gap = not follows and piece[0].isalnum()  # or two words would become one
                text += " " * gap + piece if text or follows else piece.lstrip()
            follows = stays
        return Record(text, (Span(0, 0, len(text), len(text)),), (0,), (0,), (0,))


def record_lengths(fields: Sequence[Field], values: pd.DataFrame) -> pd.Series:
    """The characters in each person's record, at most, without writing it."""
    return pd.Series(sum(values[f.name].str.len() + len(f.wording) + 3 for f in fields)) - 1


def write_record(fields: Sequence[Field], values: Iterable[str]) -> Record:
    """Text of the form `age 71; sex female;`. A note is written as it is, on lines of its own."""
    text, spans, owners, starts, cells = "", list[Span](), list[int](), set(), []
    for number, (own, value) in enumerate(zip(fields, values, strict=True)):
        start, is_note = spans[-1].end if spans else 0, own.kind == "note"
        starts.add(len(spans))
        text += ("\n" if is_note else " ") * bool(number) + f"{own.wording} " * (not is_note)
        cells.append(cell := len(text))
        text += value + ";" * (not is_note)
        if is_note:
            found = words(value)
            firsts = [first for first, _ in found]
            starts |= {len(spans) + bisect_left(firsts, end) for end in sentence_ends(value)}
            for first, last in found:
                spans.append(Span(start, cell + first, start := cell + last, start))
        else:
            spans.append(Span(start, cell, len(text) - 1, len(text)))
        owners += [number] * (len(spans) - len(owners))
    if all(own.kind != "note" for own in fields):
        return Record(text, tuple(spans), tuple(owners))
    spans[-1:] = [last._replace(end=len(text)) for last in spans[-1:]]
    sentences = accumulate(int(0 < place in starts) for place in range(len(spans)))
    return Record(text, tuple(spans), tuple(owners), tuple(sentences), tuple(cells))


def note_record(text: str) -> Record:
    """Any text, untouched. One with no word has no span."""
    return write_record([Field("text", "text", "text", "note")], [text])


SMALLEST_COUNT = 5  # a restricted cohort's pages show nothing that fewer people share


@dataclass(frozen=True)
class Cohort:
    """People who share one set of fields. Frames and series are indexed by id, a string."""

    name: str
    fields: tuple[Field, ...]
    classes: tuple[str, ...]  # controls first, where there are any
    values: pd.DataFrame  # a column per field, each cell the string that the text shows
    labels: pd.Series  # one of `classes`
    parts: pd.Series  # train, validation or test; out of distribution, reference or test
    ages: pd.Series | None = None  # in years, where no field holds them; to describe people only
    evidence: pd.Series | None = None  # the (start, end) of experts' passages in the first note
    unit: str = "word"  # of its notes

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def has_notes(self) -> bool:
        """Whether a field is a note. Records then differ in their units."""
        return any(own.kind == "note" for own in self.fields)

    def records(self) -> list[Record]:
        """Everybody's text."""
        rows = self.values.to_numpy(dtype=object)
        return [write_record(self.fields, row).by(self.unit) for row in rows]

    def by(self, unit: str) -> Self:
        """The same people, with words or with sentences as their notes' units."""
        return replace(self, unit=unit)

    def unit_names(self) -> list[list[str]]:
        """For each unit of each record, its text in lower case or its ordinary field's wording."""
        wordings = [None if own.kind == "note" else own.wording for own in self.fields]
        return [
            [
                wordings[owner] or record.text[span.value_start : span.value_end].casefold()
                for span, owner in zip(record.spans, record.owners, strict=True)
            ]
            for record in self.records()
        ]

    def targets(self) -> list[int]:
        """Everybody's class, as its place in `classes`."""
        return [self.classes.index(label) for label in self.labels]

    def select(self, ids: Sequence[str] | pd.Index) -> "Cohort":
        """These people alone, in this order."""
        own = replace(
            self, values=self.values.loc[ids], labels=self.labels[ids], parts=self.parts[ids]
        )
        return own if self.evidence is None else replace(own, evidence=self.evidence[ids])

    def part(self, name: str) -> "Cohort":
        """The people in one part of the split."""
        return self.select(self.parts.index[self.parts == name])

    def fitting(self) -> "Cohort":
        """The people whom references and donors come from: never a test patient."""
        return self.select(self.parts.index[self.parts.isin(["train", "reference"])])

    def shuffled(self, most: int, seed: int) -> "Cohort":
        """Up to `most` people, in random order."""
        return self.select(generator(seed, "people").permutation(self.labels.index)[:most].tolist())

    def sample(self, per_class: int, seed: int) -> "Cohort":
        """Up to `per_class` people of each class in turn. A larger sample holds a smaller one."""
        order = sorted(self.labels.index, key=lambda person: derive(seed, "sample", person))
        chosen = self.labels[order].groupby(self.labels[order]).head(per_class)
        return self.select(chosen.map(self.classes.index).sort_values(kind="stable").index)


@dataclass(frozen=True)
class Task:
    """A classification problem on a study's cohorts."""

    # For each split, the task's classes in the model's order, each with the cohort's classes
    # that it merges: {"iid": {"CN": ("CN",), "Impaired": ("MCI", "Dementia")}, "ood": ...}.
    classes: dict[str, dict[str, tuple[str, ...]]]
    balanced: bool = False  # in distribution, cut each part's classes to the smallest one


@dataclass(frozen=True)
class Step:
    """One line of the cohort flow. `reason` goes on shareable pages: no id, value or count."""

    cohort: str
    action: Literal["read", "dropped", "changed", "kept"]
    reason: str
    people: int = 0
    fields: tuple[str, ...] = ()


@dataclass(frozen=True)
class Study:
    """The cohorts of a run, their tasks, and how they were arrived at."""

    about: str  # a few sentences on the people, the label and whom to credit
    simulated: bool
    restricted: bool
    cohorts: dict[str, Cohort]  # "iid" and, if there is one, "ood"
    tasks: dict[str, Task]  # "binary" and, if they apply, "three_class" or "multi_class"
    flow: tuple[Step, ...]
    left_out: tuple[str, ...] = ()  # a sentence for each task or split that is absent, with why
    layout: dict[str, Any] = field(default_factory=dict)  # a `Layout`: how to read new people

    def cohort(self, task: str, split: str, seed: int) -> Cohort:
        """A split's people under a task's labels. Everybody keeps their part in every task."""
        merged = self.tasks[task].classes[split]
        renamed = {fine: name for name, finest in merged.items() for fine in finest}
        cohort = self.cohorts[split]
        cohort = cohort.select(cohort.labels.index[cohort.labels.isin(renamed)])
        cohort = replace(cohort, classes=tuple(merged), labels=cohort.labels.map(renamed))
        if not (self.tasks[task].balanced and split == "iid"):
            return cohort
        parts = [cohort.part(name) for name in cohort.parts.unique()]
        kept = [part.sample(part.labels.value_counts().min(), seed) for part in parts]
        return cohort.select(sorted(person for part in kept for person in part.labels.index))


@dataclass
class Flow:
    """One cohort's steps. Reasons go on shareable pages: no id, cell value, count or path."""

    cohort: str
    steps: list[Step] = field(default_factory=list)

    def read(self, reason: str, people: int, fields: Iterable[str] = ()) -> None:
        """Open the account. Lines written while the files were parsed follow this one."""
        self.steps.insert(0, Step(self.cohort, "read", reason, people, tuple(fields)))

    def dropped(self, reason: str, people: int = 0, fields: Iterable[str] = ()) -> None:
        """Record a loss of people or of fields, if there was one. A reason has one line."""
        step = Step(self.cohort, "dropped", reason, int(people), tuple(fields))
        for place, earlier in enumerate(self.steps):
            if earlier.reason == reason and step.fields:
                self.steps[place] = replace(earlier, fields=earlier.fields + step.fields)
                return
        if step.people or step.fields:
            self.steps.append(step)

    def note(self, reason: str, fields: Iterable[str] = ()) -> None:
        """Record, once, a change that concerns a file or a column rather than certain people."""
        step = Step(self.cohort, "changed", reason, 0, tuple(fields))
        if step not in self.steps:
            self.steps.append(step)

    def changed(self, reason: str, cells: pd.DataFrame) -> None:
        """Record the people and the fields that have a true cell, if any has."""
        # A person may have several rows here, one for each visit.
        if people := cells.index[cells.any(axis=1)].nunique():
            fields = tuple(cells.columns[cells.any()])
            self.steps.append(Step(self.cohort, "changed", reason, people, fields))

    def only(
        self, people: pd.DataFrame, stay: pd.Series | pd.Index, otherwise: str
    ) -> pd.DataFrame:
        """The rows that are true or listed in `stay`; the others are recorded as dropped."""
        stay = people.index.isin(stay if isinstance(stay, pd.Index) else stay.index[stay])
        self.dropped(otherwise, (~stay).sum())
        return people[stay]


def summary(study: Study) -> str:
    """The flow in a few lines, for the terminal. What needs a look comes last in each cohort."""
    lines = []
    for cohort in study.cohorts.values():
        steps = [step for step in study.flow if step.cohort == cohort.name]
        read, counts = steps[0], cohort.labels.value_counts()
        classes = ", ".join(f"{name}: {counts.get(name, 0):,}" for name in cohort.classes)
        unit = "rows" if read.reason.startswith("Rows") else "people"
        lines.append(
            f"{cohort.name}: {read.people:,} {unit} read, {len(cohort):,} people kept ({classes}). "
            f"Fields: {len(cohort.fields)}."
        )
        for step in sorted(steps, key=lambda step: step.reason.startswith(CHECK)):
            if step.action in {"dropped", "changed"}:
                most = len(step.fields) if step.reason.startswith(CHECK) else _LISTED
                names = ", ".join(step.fields[:most])
                names += f" and {len(step.fields) - most} more" * (len(step.fields) > most)
                dropped = f"Dropped {step.people:,}. " if step.people else "Left out. "
                people = f" ({step.people:,})" * (step.action == "changed" and step.people > 0)
                reason = dropped * (step.action == "dropped") + step.reason + people
                lines.append(f"  {reason}{f': {names}' * bool(names)}.")
    return "\n".join(lines)
