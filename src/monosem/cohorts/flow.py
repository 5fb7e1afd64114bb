"""The running account of what happens to a cohort between its files and its text."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from monosem.cohorts.study import Step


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
