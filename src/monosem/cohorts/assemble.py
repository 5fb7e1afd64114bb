"""The last steps, which every loader shares: the split, the leakage check, limits and tasks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from monosem.cohorts.leakage import leak
from monosem.cohorts.study import (
    UNKNOWN,
    Cohort,
    Field,
    Flow,
    Step,
    Task,
    check_limit,
    record_lengths,
)
from monosem.cohorts.tables.cells import each, number_text
from monosem.core.seeds import derive
from monosem.errors import UserError

SHARES = {
    "iid": {"test": 0.25, "validation": 0.15, "train": 0.60},
    "ood": {"test": 0.60, "reference": 0.40},
}
# The smallest classes that leave two people to test on and, in distribution, five to train on.
SMALLEST_CLASS = {"iid": 8, "ood": 4}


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


def assemble(
    people: People, split: str, flow: Flow, seed: int, unchecked: Collection[str] = ()
) -> Cohort:
    """Split the people, and keep the fields that do not give the label away."""
    labels = people.labels.sort_index().astype(str).rename("label").rename_axis("id")
    cells = {field.name: each(people.values[field.name], _text) for field in people.fields}
    values = pd.DataFrame(cells, labels.index, dtype=str)
    parts = split_people(labels, people.classes, split, seed, people.keys).rename("part")

    seen, fields = parts != "test", []
    for field in people.fields:
        checked = field.name not in unchecked
        if checked and (reason := leak(field, values[field.name][seen], labels[seen])):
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
    check_limit("characters", int(record_lengths(fields, values).max()), "The longest record", fix)
    kept = "Split by person and written as text", len(labels), tuple(values)
    flow.steps.append(Step(flow.cohort, "kept", *kept))
    evidence = None if people.evidence is None else people.evidence[labels.index]
    described = flow.cohort, tuple(fields), people.classes
    return Cohort(*described, values, labels, parts, people.ages, evidence=evidence)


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
