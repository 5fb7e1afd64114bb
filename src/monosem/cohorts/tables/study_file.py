"""The study file: its keys, how it is read, and what a run remembers of it."""

import filecmp
import os
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import yaml
from pydantic import BeforeValidator, ValidationError, model_validator

from monosem.cohorts.study import check_limit
from monosem.cohorts.tables.cells import header_key, quoted, tidy, value_key
from monosem.cohorts.tables.files import checked_file, read_text
from monosem.errors import UserError
from monosem.settings import Section

MISSING = ("NA", "N/A", "#N/A", "NaN", "null", "?", "unknown")
Kind = Literal["number", "category", "text", "date", "note"]
Values = Annotated[tuple[str, ...], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]
Names = Annotated[Values, BeforeValidator(lambda names: names or ())]


class Column(Section):
    """How one column is written into a record."""

    wording: str = ""  # by default, the column's name
    unit: str = ""
    subgroup: str = ""  # by default, a subgroup of its own
    kind: Kind | None = None  # by default, judged from the values
    codes: dict[str, str] = {}
    missing: Values = ()
    use: bool | Literal["auto"] = "auto"  # auto: unless it is an id or restates the label
    names: bool = True  # false: its words name nobody, whatever they look like
    cut: Names = ()  # a note loses each sentence that has one of these

    @model_validator(mode="after")
    def _cuts_notes(self) -> Self:
        if self.cut and not (self.kind == "note" and all(map(tidy, self.cut))):
            raise ValueError("`cut` lists words, in a field with `kind: note`")
        return self


class OutOfDistribution(Section):
    """A second table, or the rows of the first that have certain values in a column."""

    table: Path | None = None
    sheet: str = ""
    column: str = ""
    values: Values = ()

    @model_validator(mode="after")
    def _table_or_rule(self) -> Self:
        if bool(self.table) == bool(self.column) or bool(self.column) != bool(self.values):
            raise ValueError("give either `table`, or `column` and `values`")
        return self


def _named_classes(classes: Any) -> Any:
    if isinstance(classes, list) and all(isinstance(name, str) for name in classes):
        if len(set(classes)) < len(classes):
            raise ValueError("a class is listed twice")
        return {name: name for name in classes}
    return classes


class Conventions(Section):
    """How a table's cells are read, whether its people are to be learnt from or explained."""

    fields: dict[str, Column]
    id: str = ""
    visit: Names = ()
    visit_order: Values = ()
    merge_forms: bool = True  # REDCap's rows for one person
    form_dates: Names | None = None  # when its forms were filled in; by default, every such date
    missing: Values = MISSING
    decimal: Literal["auto", "point", "comma"] = "auto"
    date_order: Literal["auto", "day_first", "month_first"] = "auto"
    encoding: str = ""

    MEND: ClassVar[str] = (
        "Mend the cell or, in the study file, give the field `missing: [{cell}]` if the value is "
        "unknown, `codes: {{cell}: NUMBER}` if it stands for a number, or `kind: text`."
    )
    ORDER: ClassVar[str] = "Add `visit_order: [...]` to the study file, sorted earliest first."
    DATES: ClassVar[str] = (
        "has dates on this row that may be before or after the label's. Add `form_dates: [...]` to "
        "the study file, and leave in the list only those that say when a form was filled in."
    )

    def choose(self, key: str, first: str, second: str) -> str:
        """How the user settles a convention that the table leaves open."""
        return f"Set `{key}: {first}` or `{key}: {second}` in the study file."


class StudyFile(Conventions):
    """docs/your-table.md describes each key."""

    table: Path
    label: str
    classes: Annotated[dict[str, Values], BeforeValidator(_named_classes)]
    leave_out: Values = ()
    evidence: Names = ()  # the experts' spans in the first note, or their starts and their ends
    drafted: datetime | None = None
    sheet: str = ""
    out_of_distribution: OutOfDistribution | None = None
    public: bool = False
    name: str = "Your table"
    about: str = "The people and their classes come from a table that the book's author supplied."

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        labels = [value for values in (*self.classes.values(), self.leave_out) for value in values]
        if len(self.classes) < 2 or not all(map(tidy, self.classes)):
            raise ValueError("`classes` needs at least two names, none of them empty")
        if len(set(map(value_key, labels))) < len(labels):
            raise ValueError("a value is listed twice under `classes` and `leave_out`")
        if len(set(map(header_key, self.fields))) < len(self.fields):
            raise ValueError("a column is listed twice under `fields`")
        if self.visit and not self.id:
            raise ValueError("`visit` needs `id`, to tell whose visit each row is")
        if self.evidence and (len(self.evidence) > 2 or not self.notes):
            raise ValueError(
                "`evidence` names one column or two, and needs a field of `kind: note`"
            )
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise ValueError("`encoding` is unknown; use a name such as cp1251") from error
        return self

    @property
    def notes(self) -> list[str]:
        """The fields that are notes. The column of evidence is none, even if it is listed."""
        evidence = set(map(header_key, self.evidence))
        notes = [name for name, column in self.fields.items() if column.kind == "note"]
        return [name for name in notes if header_key(name) not in evidence]

    def tables(self) -> list[Path]:
        """The table and, if there is one, the out-of-distribution table."""
        other = self.out_of_distribution
        return [self.table, *([other.table] if other and other.table else [])]


class _Strings(yaml.BaseLoader):
    """Leaves every scalar a string, so that classes named no, 1 or 01 keep their names."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.MarkedYAMLError(problem="a key occurs twice", problem_mark=node.start_mark)
        return mapping


def read_study_file(path: Path, text: str | None = None) -> StudyFile:
    """The validated file. Its tables exist, and their paths no longer depend on its folder.

    `text` is that of a draft, which is not saved anywhere yet.
    """
    try:
        content = yaml.load(text or read_text(path)[0], _Strings)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} is not a study file. Draft one with `monosem new`.")
    if isinstance(fields := content.get("fields"), dict):
        content["fields"] = fields = {name: column or {} for name, column in fields.items()}
    _refuse_open_questions(content, [*fields.values()] if isinstance(fields, dict) else [])
    content = {key: value for key, value in content.items() if value != ""}
    try:
        study = StudyFile.model_validate(content)
    except ValidationError as error:
        problems = "; ".join(map(_problem, error.errors()))
        raise UserError(f"{path}: {problems}. docs/your-table.md lists the keys.") from error
    check_limit("fields", len(study.fields), path, "List fewer under `fields`.")
    check_limit("classes", len(study.classes), path, "Merge some under `classes`.")
    changes: dict[str, Any] = {"table": _located(study.table, path, study.drafted)}
    if (other := study.out_of_distribution) and other.table:
        table = _located(other.table, path, study.drafted)
        changes["out_of_distribution"] = other.model_copy(update={"table": table})
    return study.model_copy(update=changes)


def _refuse_open_questions(content: dict[str, Any], fields: list[Any]) -> None:
    """Under `ask`, a draft maps a key that is needed, or a field's codes, to a question."""
    questions = []
    everywhere = content["missing"] if isinstance(content.get("missing"), list) else []
    for section in [content, *fields]:
        if isinstance(section, dict) and isinstance(section.get("ask"), dict):
            for key, text in section.pop("ask").items():
                if section is content:
                    questions += [text] * (key not in content)
                elif "missing" not in section and section.get("use") != "false":
                    questions += [text] * any(code not in everywhere for code in key.split(", "))
    if questions:
        raise UserError("\n".join(map(str, questions)))


def _located(table: Path, study: Path, drafted: datetime | None) -> Path:
    """The table or, if the study file names it in full and was copied with it, the copy."""
    named, folder = study.parent / table.expanduser(), study.absolute().parent
    tails = [Path(*table.parts[start:]) for start in range(1, len(table.parts))]
    places = [folder / tail for tail in tails] + [folder.parent / tail for tail in tails[:-1]]
    found = [place for place in places if table.is_absolute() and place.is_file()]
    if not found or named.is_file() and named.samefile(found[0]):
        return checked_file(named)
    copy = checked_file(found[0])
    if not named.is_file():
        return copy
    if drafted:  # a file that was there before the draft is a namesake, and no copy
        return copy if copy.stat().st_ctime > drafted.timestamp() else checked_file(named)
    if filecmp.cmp(checked_file(named), copy, shallow=False):
        return copy
    near, far = (quoted(os.path.relpath(p.resolve(), folder.resolve())) for p in (copy, named))
    raise UserError(
        f"{study} names {named}, but a different {copy} lies with it. Write `table: {near}` for "
        f"the one that lies with it, or `table: {far}` for the other."
    )


def _problem(error: Any) -> str:
    message = "unknown key" if error["type"] == "extra_forbidden" else error["msg"]
    where = ".".join(map(str, error["loc"]))
    return f"{where}: " * bool(where) + message.removeprefix("Value error, ")


class Layout(Conventions):
    """The columns of a table of new people. Each has its kind."""

    decimals: dict[str, int] = {}  # stored runs have it; training's own precision decides
    units: dict[str, tuple[str, str]] = {}  # a column that may state a field's unit, and the unit
    merge_forms: bool = False  # a stored run that does not say so read each row by itself
    label: str = ""
    label_forms: Values = ()  # the repeating instruments on which people got their label
    early_events: Values = ()  # those that come before the event at which most people got a label

    MEND: ClassVar[str] = "Mend the cell, or leave it empty if the value is unknown."
    ORDER: ClassVar[str] = "Remove its rows, or give it the name of a visit that the run knows."
    DATES: ClassVar[str] = "has dates on this row before and after the label's. Mend or remove it."

    def choose(self, key: str, first: str, second: str) -> str:
        option = f"--{key.replace('_', '-')}"
        return f"Give {option} {first} or {option} {second} (in Python, `{key}=`)."
