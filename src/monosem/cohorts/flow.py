"""The running account of what happens to a cohort between its files and its text."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from monosem.cohorts.study import Step, Study

CHECK = "Kept, but check the field: "  # opens the reason of a step that changes nothing
_LISTED = 8  # fields on a line of the summary


@dataclass
class Flow:
    """One cohort's steps. Reasons go on shareable pages: no id, cell value, count or path."""

    cohort: str
    steps: list[Step] = field(default_factory=list)

    def read(self, reason: str, people: int, fields: Iterable[str] = ()) -> None:
        """Open the account. Lines written while the files were parsed follow this one."""
        self.steps.insert(0, Step(self.cohort, "read", reason, people, tuple(fields)))

    def kept(self, reason: str, people: int, fields: Iterable[str]) -> None:
        """Record what goes on into the book."""
        self.steps.append(Step(self.cohort, "kept", reason, people, tuple(fields)))

    def dropped(self, reason: str, people: int = 0, fields: Iterable[str] = ()) -> None:
        """Record a loss of people or of fields, if there was one."""
        step = Step(self.cohort, "dropped", reason, int(people), tuple(fields))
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

    def only(self, people: pd.DataFrame, stay: pd.Series, otherwise: str) -> pd.DataFrame:
        """The rows that stay; the others are recorded as dropped."""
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
