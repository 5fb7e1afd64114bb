"""What a run remembers of its table, so that it can word new people as it worded its own."""

from typing import Any, ClassVar

from monosem.cohorts.own.study_file import Column, Conventions


class Layout(Conventions):
    """The columns of a table of new people. Each has its kind."""

    decimals: dict[str, int] = {}  # of the fields that are rounded
    units: dict[str, tuple[str, str]] = {}  # a column that may state a field's unit, and the unit

    MEND: ClassVar[str] = "Mend the cell, or leave it empty if the value is unknown."

    def choose(self, key: str, first: str, second: str) -> str:
        option = f"--{key.replace('_', '-')}"
        return f"Give {option} {first} or {option} {second} (in Python, `{key}=`)."


def layout_of(study: Conventions, used: dict[str, Column]) -> dict[str, Any]:
    """A study file's conventions, for the columns that became fields."""
    conventions = {key: getattr(study, key) for key in Conventions.model_fields}
    return Layout(**conventions | {"fields": used}).model_dump()
