"""The study file that `monosem new` prints."""

import json
import re
from pathlib import Path

import pandas as pd

from monosem.cohorts.flow import Flow
from monosem.cohorts.limits import check_limit
from monosem.cohorts.tables.cells import each, evident, header_key, plain, read_number, value_key
from monosem.cohorts.tables.guess import guess_kind, is_identifier, sentinels
from monosem.cohorts.tables.roles import controls_first, guess_id, guess_visit
from monosem.cohorts.tables.study_file import MISSING
from monosem.cohorts.tables.table import read_table
from monosem.cohorts.tables.values import commonest_spellings
from monosem.errors import UserError

_MISSING = {"", *map(value_key, MISSING)}
_YES_NO = {"yes": "yes", "no": "no", "true": "yes", "false": "no", "y": "yes", "n": "no"}
_TEMPLATE = """\
# A monosem study file. Read it through, then run: make book COHORT=<this file>
# docs/your-table.md describes every key.
table: {table}

# While this is false, the book shows no id, record or value of any one person.
public: false

{id}
{visit}

label: {label}
# The binary task is the first class against the rest.
# {order}
# To rename or merge classes: {{"Control": ["C"], "Dementia": ["A", "F"]}}
classes: {classes}
{leave_out}

# An empty cell is missing, and so are these, in any field.
missing: {missing}
# decimal: point            # or comma; needed only if 1.234 could be read both ways
# date_order: day_first     # or month_first; needed only if 01/02/2024 could be

# People to score but not to train on: another table, or some rows of this one.
# out_of_distribution: {{table: "other.csv"}}
# out_of_distribution: {{column: "site", values: ["B"]}}

# A record reads "wording value; wording value;". A field may also have a unit, a subgroup and
# missing codes of its own. Where numbers stand for categories, set kind: category and add codes.
# Ids and fields that restate the label are left out, and the book names them. To overrule that
# for a field, give it use: true or use: false.
fields:
{fields}
"""


def draft_study(table: Path, label: str, id: str | None) -> str:
    """Commented YAML that works unedited, in whichever folder it is saved."""
    found = read_table(table, [label, id] if id else [label], Flow(""))
    check_limit("fields", len(found.cells.columns) - 2, table, "Remove columns that you can spare.")
    if id and header_key(id) == header_key(label):
        raise UserError(f"{label!r} cannot be both the id and the label. Name another column.")
    labels = found.column(label)
    labelled = ~each(labels, value_key).isin(_MISSING)
    others = [name for name in found.cells if header_key(name) != header_key(label)]
    columns = {name: found.column(name)[labelled] for name in others}
    named = (name for name in others if id and header_key(name) == header_key(id))
    id = next(named, None) or guess_id(columns)
    visit = guess_visit(columns, id) if id else None
    if id:  # a row of totals or of units has no id
        labelled &= found.column(id) != ""

    codes = sentinels(labels[labelled].value_counts())
    labelled &= ~each(labels, value_key).isin(codes)
    spellings = commonest_spellings(labels[labelled], value_key)
    classes, recognised = controls_first(map(plain, spellings.values()))
    where = f"{table}, column {label!r},"
    check_limit("classes", len(classes), where, "Choose a column that holds each person's class.")
    if len(classes) < 2:
        raise UserError(f"{where} has fewer than two classes. Choose another column as the label.")
    rows = labels.index[labelled]
    columns = {name: cells[rows] for name, cells in columns.items() if name not in {id, visit}}
    points = found.separator != ";" and any(0 in _marks(cells) for cells in columns.values())
    fields = [_field(name, cells, points) for name, cells in columns.items()]
    if not fields:
        raise UserError(f"{table} has no column to write a record from. Add some, and try again.")
    return _TEMPLATE.format(
        table=_quoted(str(table.resolve())),
        id=f"id: {_quoted(id)}"
        if id
        else '# No id column was found, so each row is taken to be another person.\n# id: "id"',
        visit=f"# Ids repeat, so each person's earliest visit is kept.\nvisit: {_quoted(visit)}"
        if visit
        else '# visit: "visit"            # if ids repeat, each person\'s earliest visit is kept',
        label=_quoted(label),
        order="The first class looks like the controls, and was put first for that reason."
        if recognised
        else "No class looks like the controls. If there are any, put them first.",
        classes=_quoted(classes),
        leave_out=f"leave_out: {_quoted(codes)}  # a guess: these look like missing-value codes"
        if codes
        else '# leave_out: ["Other"]      # labels whose people are dropped',
        missing=_quoted(MISSING),
        fields="\n".join(fields),
    )


def _marks(cells: pd.Series) -> set[int]:
    return evident(map(read_number, cells.unique()))


def _field(name: str, cells: pd.Series, decimal_points: bool) -> str:
    cells = cells[~each(cells, value_key).isin(_MISSING)]
    kind, missing = guess_kind(cells)
    if kind == "number" and decimal_points and _marks(cells) == {1}:
        kind, missing = "text", []  # in such a table, 1,2 is a list of answers and not a number
    lines = [f"{_quoted(name)}:", f"  wording: {_quoted(header_key(name))}"]
    if len(cells):
        lines.append(f"  kind: {kind}")
    if missing:
        lines.append(f"  missing: {_quoted(missing)}  # a guess: remove any that is a real value")
    if kind == "category" and len(cells) and not is_identifier(name, cells, is_number=False):
        spellings = dict(sorted(commonest_spellings(cells, str.casefold).items()))
        words = _YES_NO if spellings.keys() <= _YES_NO.keys() else spellings
        lines.append(f"  codes: {_quoted({cell: words[key] for key, cell in spellings.items()})}")
    return "\n".join(f"  {line}" for line in lines)


def _quoted(value: object) -> str:
    """JSON is YAML too, but for the control characters that it lets through."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda c: f"\\u{ord(c[0]):04x}", text)
