"""The last steps, which every loader shares: split, leakage check, limits and order."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from monosem.cohorts.flow import Flow
from monosem.cohorts.leakage import leak
from monosem.cohorts.limits import check_limit
from monosem.cohorts.splits import split_people
from monosem.cohorts.study import Cohort
from monosem.cohorts.text import Field, record_lengths
from monosem.errors import UserError


@dataclass(frozen=True)
class People:
    """A cohort before its split."""

    fields: Sequence[Field]
    classes: tuple[str, ...]
    values: pd.DataFrame
    labels: pd.Series
    keys: pd.Series | None = None  # what decides the split where ids are only row numbers
    ages: pd.Series | None = None


def assemble(
    people: People, split: str, flow: Flow, seed: int, unchecked: Collection[str] = ()
) -> Cohort:
    """Split the people, and keep the fields that do not give the label away."""
    labels = people.labels.sort_index().astype(str).rename("label").rename_axis("id")
    values = people.values.loc[labels.index].astype(str).rename_axis("id")
    parts = split_people(labels, people.classes, split, seed, people.keys).rename("part")

    seen = parts != "test"
    verdicts: dict[str | None, list[Field]] = defaultdict(list)
    for field in people.fields:
        checked = field.name not in unchecked
        reason = leak(field, values[field.name][seen], labels[seen]) if checked else None
        verdicts[reason].append(field)
    fields = tuple(verdicts.pop(None, ()))
    for reason, leaking in verdicts.items():
        flow.dropped(str(reason), fields=[field.name for field in leaking])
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
    flow.kept("Split by person and written as text", len(labels), values.columns)
    return Cohort(flow.cohort, fields, people.classes, values, labels, parts, people.ages)
