"""The last steps, which every loader shares: the split, the leakage check, limits and tasks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from monosem.cohorts.leakage import leak
from monosem.cohorts.statements import stated
from monosem.cohorts.study import (
    CHECK,
    UNKNOWN,
    Cohort,
    Field,
    Flow,
    Step,
    Task,
    check_limit,
    record_lengths,
)
from monosem.cohorts.tables.cells import each, number_text, quoted, value_key
from monosem.core.seeds import derive
from monosem.errors import UserError

SHARES = {
    "iid": {"test": 0.25, "validation": 0.15, "train": 0.60},
    "ood": {"test": 0.60, "reference": 0.40},
}
# The smallest classes that leave two people to test on and, in distribution, five to train on.
SMALLEST_CLASS = {"iid": 8, "ood": 4}
_COPIES = 7  # a note that more people have is a set phrase


def split_people(
    labels: pd.Series, classes: Sequence[str], split: str, seed: int, keys: pd.Series | None = None
) -> pd.Series:
    """Each person's part, stratified by class.

    People are ordered by a hash of their key, the id by default, so row order does not matter.
    """
    counts = labels.value_counts().reindex(list(classes), fill_value=0)
    if counts.min() < SMALLEST_CLASS[split]:
        which = "The cohort" if split == "iid" else "The out-of-distribution cohort"
        found = ", ".join(f"{name}: {count}" for name, count in counts.items())
        raise UserError(
            f"{which} is too small to split. Every class needs {SMALLEST_CLASS[split]} people, "
            f"and it has {found}. Add people or, in a study file, merge small classes under "
            "`classes` or list them under `leave_out`."
        )
    keys = labels.index.to_series() if keys is None else keys
    draws = {person: (derive(seed, "split", key), key) for person, key in keys.items()}
    *held_out, rest = SHARES[split]
    parts: dict[str, str] = {}
    for name, count in counts.items():
        people = sorted(labels.index[labels == name], key=draws.__getitem__)
        places = [part for part in held_out for _ in range(round(SHARES[split][part] * count))]
        parts.update(zip(people, places + [rest] * (count - len(places)), strict=True))
    return pd.Series(parts).reindex(labels.index)


@dataclass(frozen=True)
class People:
    """A cohort before its split."""

    fields: Sequence[Field]
    classes: tuple[str, ...]
    values: pd.DataFrame  # numbers, words and gaps, under at least the fields' names
    labels: pd.Series
    keys: pd.Series | None = None  # what decides the split where ids are only row numbers
    ages: pd.Series | None = None
    evidence: pd.Series | None = None  # spans in the first note field
    label: str = ""  # the header of the classes, and the class that each of its cells stands for
    names: Mapping[str, str] | None = None


def assemble(
    people: People, split: str, flow: Flow, seed: int, unchecked: Collection[str] = ()
) -> Cohort:
    """Split the people, and keep the fields that do not give the label away."""
    labels = people.labels.sort_index().astype(str).rename("label").rename_axis("id")
    cells = {field.name: each(people.values[field.name], _text) for field in people.fields}
    values = pd.DataFrame(cells, labels.index, dtype=str)
    notes = [field.name for field in people.fields if field.kind == "note"]
    parts = _split_with_copies(people, labels, values[notes], split, flow, seed).rename("part")

    seen, fields = parts != "test", []
    for field in people.fields:
        own, reason = values[field.name][seen], None
        if field.name not in unchecked:
            reason = leak(field, own, labels[seen])
            if field.kind == "note" and not reason:
                reason = _statement(own, labels[seen], people, flow)
        if reason:
            flow.dropped(reason, fields=[field.name])
        else:
            fields.append(field)
    if not fields:
        lost = [step for step in flow.steps if step.action == "dropped" and step.fields]
        raise UserError(
            f"No field of {flow.cohort} is left to write a record from. "
            + "".join(f"{', '.join(step.fields)}: {step.reason}. " for step in lost)
            + "Add columns or, in a study file, set `use: true` on a field that is safe."
        )

    values = values[[field.name for field in fields]]
    widest = max(values, key=lambda name: values[name].str.len().max())
    fix = f"Records are never cut: shorten or leave out fields, starting with {widest!r}."
    check_limit(*longest(fields, values), "The longest record", fix)
    kept = "Split by person and written as text", len(labels), tuple(values)
    flow.steps.append(Step(flow.cohort, "kept", *kept))
    evidence = people.evidence
    evidence = None if evidence is None or notes[0] not in values else evidence[labels.index]
    described = flow.cohort, tuple(fields), people.classes
    return Cohort(*described, values, labels, parts, people.ages, evidence=evidence)


def longest(fields: Sequence[Field], values: pd.DataFrame) -> tuple[str, int]:
    """The limit that holds for these records, and the longest one's length."""
    unit = "characters" + " with notes" * any(field.kind == "note" for field in fields)
    return unit, int(record_lengths(fields, values).max())


def _note_keys(notes: pd.DataFrame) -> pd.DataFrame:
    """What two pastings of a note have in common. An empty note has no key."""
    return notes.map(lambda note: None if note == UNKNOWN else value_key(note))


def copied_notes(notes: pd.DataFrame, earlier: pd.DataFrame) -> pd.Series:
    """Whether each person shares a note with somebody in `earlier`, as the split would judge it."""
    if notes.columns.empty:
        return pd.Series(False, notes.index)
    groups = _sharing(_note_keys(pd.concat([notes, earlier[notes.columns]])))
    return groups.iloc[: len(notes)].isin(groups.iloc[len(notes) :])


def _split_with_copies(
    people: People, labels: pd.Series, notes: pd.DataFrame, split: str, flow: Flow, seed: int
) -> pd.Series:
    """People who share a note are split as one. If they are many, none of them is held out."""
    keys = labels.index.to_series() if people.keys is None else people.keys
    groups = _sharing(_note_keys(notes)) if len(notes.columns) else None
    if groups is None or groups.is_unique:
        return split_people(labels, people.classes, split, seed, keys)
    sizes, order = groups.map(groups.value_counts()), keys.sort_values(kind="stable").index
    leaders = groups[order][sizes[order] <= _COPIES].drop_duplicates().index
    reason = "People with the same note are kept in one part of the split"
    flow.changed(reason, pd.DataFrame(dict.fromkeys(notes, sizes > 1)))
    try:
        parts = split_people(labels[leaders], people.classes, split, seed, keys[leaders])
    except UserError as error:
        raise UserError(
            f"{(sizes > 1).sum():,} people have the same note as somebody else, and count as one "
            f"at most. {error} If the text is a set phrase, give its field `kind: category`."
        ) from None
    return groups.map(parts.set_axis(groups[leaders])).fillna([*SHARES[split]][-1])


def _sharing(keys: pd.DataFrame) -> pd.Series:
    """A number for each group that shares all its notes, or one note that is no set phrase."""
    from scipy.sparse import coo_array, csgraph

    ids, known = keys.index, keys.reset_index(drop=True).dropna(how="all")
    single = known.stack().dropna().droplevel(1)
    whole = pd.Series(map("\n".join, known.fillna("").to_numpy()), known.index, object)
    links = pd.concat([whole, single[single.map(single.value_counts()) <= _COPIES]])
    people, texts = links.index.to_numpy(int), len(ids) + pd.factorize(links)[0]
    graph = coo_array(([1] * len(links), (people, texts)), shape=(len(ids) + len(links),) * 2)
    return pd.Series(csgraph.connected_components(graph, directed=False)[1][: len(ids)], ids)


def _statement(notes: pd.Series, labels: pd.Series, people: People, flow: Flow) -> str | None:
    """Why the notes cannot be used as they are, if they cannot."""
    own = pd.concat([_note_keys(notes.to_frame()), labels], axis=1, ignore_index=True).dropna()
    ids = own.drop_duplicates().index
    if labels[ids].nunique() < 2:
        return None
    names = {name: name for name in people.classes} | dict(people.names or {})
    often, seldom = stated(notes[ids], labels[ids], names, people.label)
    fix = f"add `cut: {quoted(often + seldom)}` to the field"
    if often:
        return f"Restates the label: notes state their class. To use the other sentences, {fix}"
    if seldom:
        reason = f"{CHECK}some notes may state their class. To remove those sentences, {fix}"
        flow.note(reason, [str(notes.name)])
    return None


def _text(value: str | float) -> str:
    return value if isinstance(value, str) else UNKNOWN if pd.isna(value) else number_text(value)


def tasks_of(
    cohorts: dict[str, Cohort], binary: dict[str, tuple[str, str]], balanced: bool
) -> dict[str, Task]:
    """The first class against the rest and, given more than two, each class on its own.

    `binary` names the two sides in each split.
    """
    merged, finest = {}, {}
    for split, cohort in cohorts.items():
        first, rest = binary[split]
        merged[split] = {first: cohort.classes[:1], rest: cohort.classes[1:]}
        finest[split] = {name: cohort.classes[i : i + 1] for i, name in enumerate(cohort.classes)}
    tasks = {"binary": Task(merged)}
    if (count := len(cohorts["iid"].classes)) > 2:
        tasks["three_class" if count == 3 else "multi_class"] = Task(finest, balanced)
    return tasks
