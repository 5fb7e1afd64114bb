"""The study file: its keys, how it is read, and what a run remembers of it."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import yaml
from pydantic import BeforeValidator, ValidationError, model_validator

from monosem.cohorts.limits import check_limit
from monosem.cohorts.tables.cells import header_key, tidy, value_key
from monosem.cohorts.tables.files import checked_file, read_text
from monosem.errors import UserError
from monosem.settings import Section

MISSING = ("NA", "N/A", "#N/A", "NaN", "null", "?", "unknown")
Kind = Literal["number", "category", "text", "date"]
Values = Annotated[tuple[str, ...], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]


class Column(Section):
    """How one column is written into a record."""

    wording: str = ""  # by default, the column's name
    unit: str = ""
    subgroup: str = ""  # by default, a subgroup of its own
    kind: Kind | None = None  # by default, judged from the values
    codes: dict[str, str] = {}
    missing: Values = ()
    use: bool | Literal["auto"] = "auto"  # auto: unless it is an id or restates the label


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
    visit: str = ""
    missing: Values = MISSING
    decimal: Literal["auto", "point", "comma"] = "auto"
    date_order: Literal["auto", "day_first", "month_first"] = "auto"
    encoding: str = ""

    MEND: ClassVar[str] = (
        "Mend the cell, list it under the field's `missing`, or give the field `kind: text` in "
        "the study file."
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
    visit_order: Values = ()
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
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise ValueError("`encoding` is unknown; use a name such as cp1251") from error
        return self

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


def read_study_file(path: Path) -> StudyFile:
    """The validated file. Its tables exist, and their paths no longer depend on its folder."""
    try:
        content = yaml.load(read_text(path)[0], _Strings)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} is not a study file. Draft one with `monosem new`.")
    content = {key: value for key, value in content.items() if value != ""}
    if isinstance(fields := content.get("fields"), dict):
        content["fields"] = {name: column or {} for name, column in fields.items()}
    for section in (content, content.get("out_of_distribution")):
        if isinstance(section, dict) and isinstance(section.get("table"), str):
            section["table"] = path.parent / Path(section["table"]).expanduser()
    try:
        study = StudyFile.model_validate(content)
    except ValidationError as error:
        problems = "; ".join(map(_problem, error.errors()))
        raise UserError(f"{path}: {problems}. docs/your-table.md lists the keys.") from error
    check_limit("fields", len(study.fields), path, "List fewer under `fields`.")
    check_limit("classes", len(study.classes), path, "Merge some under `classes`.")
    for table in study.tables():
        checked_file(table)
    return study


def _problem(error: Any) -> str:
    message = "unknown key" if error["type"] == "extra_forbidden" else error["msg"]
    where = ".".join(map(str, error["loc"]))
    return f"{where}: " * bool(where) + message.removeprefix("Value error, ")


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
