"""The study file that `monosem new` prints."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from monosem.cohorts.study import Flow, check_limit
from monosem.cohorts.tables.cells import (
    evident,
    header_key,
    plain,
    quoted,
    read_number,
    value_key,
    word_key,
)
from monosem.cohorts.tables.evidence import guess_notes
from monosem.cohorts.tables.files import Labels
from monosem.cohorts.tables.guess import (
    NOT_TAKEN,
    PERSON_ID,
    Verdict,
    guess_kind,
    identifies,
    missing_codes,
)
from monosem.cohorts.tables.roles import AGE, RECORD_ID, event_order, guess_id, guess_visit
from monosem.cohorts.tables.roster import form_columns
from monosem.cohorts.tables.study_file import MISSING, Conventions, Kind
from monosem.cohorts.tables.table import UNNAMED, Table, read_table
from monosem.cohorts.tables.values import Source, commonest_spellings
from monosem.errors import UserError

_CONTROL = re.compile(
    r".*\b(controls?|healthy)|c|cn|cu|hc|nc|nl|ctr?l|con|(cognitively )?(normal|unimpaired)"
    r"|0+|no?|false|neg(ative)?|none|absent|benign|no[nt]?[ -].*|nondemented"
    r"|gesund|kontrolle|temoin|sain|sano|controle|saudavel"
)
_YES_NO = {"yes": "yes", "no": "no", "true": "yes", "false": "no", "y": "yes", "n": "no"}
_NO_ID = '# No id column was found, so each row is taken to be another person.\n# id: "id"'
_NOTES = """

# A field of `kind: note` is read as it is, and explained word by word. See docs/notes.md.
# `evidence` has the passages that experts marked in the first note. The model never reads it.
"""
_NO_EVIDENCE = '# evidence: "spans"         # as offsets, 12-50; 80-120, or as quotes'
_TEMPLATE = """\
# A monosem study file. Read it through, then run: make book COHORT=<this file>
# docs/your-table.md describes every key. Answer an `ask` by adding the line that it names.
table: {table}
drafted: {drafted}  # by this, a copy of the table beside a copy of this file is known
{sheet}
# While this is false, the book shows no id, record or value of any one person.
public: false

{people}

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


def draft_study(table: Path, label: str, id: str | None, sheet: str = "") -> str:
    """Commented YAML that works in whichever folder it is saved, or asks for what it needs."""
    drafted = datetime.now(UTC).isoformat(timespec="microseconds")
    found = read_table(table, [label, id] if id else [label], Flow(""), sheet, label=label)
    check_limit("fields", len(found.cells.columns) - 2, table, "Remove columns that you can spare.")
    id = found.header(id) if id else ""
    if id == found.header(label):
        raise UserError(f"{label!r} cannot be both the id and the label. Name another column.")
    source = Source(found, Conventions(fields={}))
    labels = source.known(label)
    names = [name for name in found.cells if name != found.header(label)]
    rows = found.cells.index if any(form_columns(found)) else labels.index
    text = guess_notes(source, [name for name in names if name != id], rows, len(labels))
    apart = {*text.notes, *text.evidence, *text.spare}
    id, unused, people, questions = _people(found, [n for n in names if n not in apart], labels, id)
    unused |= text.spare
    if not text.is_sure:
        questions["evidence"] = (
            f"The column {text.evidence[0]!r} may quote the passages of {text.notes[0]!r} that "
            f"decide the class. If it does, add `evidence: {quoted(text.evidence[0])}` to the "
            "study file, and the model never reads it. If it is an ordinary field, add "
            '`evidence: ""`.'
        )
    if asked := {key: question for key, question in questions.items() if question}:
        people += f"\nask: {quoted(asked)}"
    if id:  # a row of totals or of units has no id
        rows = rows[found.column(id)[rows] != ""]

    classes, recognised, codes = _classes(found, label, labels[labels.index.isin(rows)])
    where = f"{table}, column {label!r},"
    check_limit("classes", len(classes), where, "Choose a column that holds each person's class.")
    if len(classes) < 2:
        raise UserError(f"{where} has fewer than two classes. Choose another column as the label.")
    columns = {name: source.known(name, rows) for name in names if name not in unused}
    if not columns:
        raise UserError(f"{table} has no column to write a record from. Add some, and try again.")
    notes = text.notes or [name for name in text.prose if [name] == list(columns)]
    if text.evidence:  # it belongs to the first note, so that note takes the first note's place
        placed = iter(notes)
        columns = {n: columns[n] for n in (next(placed) if n in notes else n for n in columns)}
    if notes:
        named = quoted(text.evidence[0] if len(text.evidence) == 1 else text.evidence)
        people += _NOTES + (
            f"evidence: {named}" if text.evidence and text.is_sure else _NO_EVIDENCE
        )
    return _TEMPLATE.format(
        table=quoted(str(table.resolve())),
        drafted=quoted(drafted),
        sheet=f"sheet: {quoted(found.sheet or sheet)}\n" * bool(found.sheet or sheet),
        people=people,
        label=quoted(label),
        order="The first class looks like the controls, and was put first for that reason."
        if recognised
        else "No class looks like the controls. If there are any, put them first.",
        classes=quoted(classes),
        leave_out=f"leave_out: {quoted(codes)}  # these look like missing-value codes"
        if codes
        else '# leave_out: ["Other"]      # labels whose people are dropped',
        missing=quoted(MISSING),
        fields=_fields(found, columns, notes, text.evidence),
    )


def _people(
    table: Table, names: list[str], labels: pd.Series, id: str
) -> tuple[str, set[str], str, dict[str, str]]:
    """The id's column, those that are no fields, the lines on id and visit, and what is unclear."""
    columns, forms = {name: table.column(name)[labels.index] for name in names}, form_columns(table)
    visit, order, questions = list[str](), list[str](), {}
    if not id and any(forms):
        headed = [name for name in names if RECORD_ID.fullmatch(header_key(name))]
        id = next(n for n in headed + names if not n.startswith(UNNAMED))  # REDCap has it first
    if not id and len(labels):
        id, questions["id"] = guess_id(columns, labels)
    if forms.event:
        visit, order = [forms.event], event_order(table, id)
    elif id and not any(forms):
        visit, questions["visit"] = guess_visit(table, columns, id)

    lines = [f"id: {quoted(id)}"] if id else [_NO_ID]
    if visit:
        lines += ["# Ids repeat, so each person's earliest visit that has a label is kept."]
        lines += [f"visit: {quoted(visit[0] if len(visit) == 1 else visit)}"]
    else:
        lines += ['# visit: "visit"            # if ids repeat, the column that orders their rows']
    if order:
        lines += [f"visit_order: {quoted(order)}  # as the export lists them"]
    unused = {id, *forms, *(name for name in visit if not AGE.fullmatch(word_key(name)))}
    if questions.get("id"):  # whatever the answer, this column describes nobody
        unused |= {name for name in names if PERSON_ID.fullmatch(word_key(name))}
    return id, unused, "\n".join(lines), questions


def _classes(table: Table, label: str, cells: pd.Series) -> tuple[Collection[str], bool, list[str]]:
    """The classes, whether the first looks like the controls, and the labels to leave out."""
    declared = table.declared(label)
    words = {value_key(code): word for code, word in declared.codes.items()}
    spellings = commonest_spellings(cells, value_key)
    verdicts = missing_codes(label, cells.value_counts())
    # A 9 beside 1 and 2 may be a class. Left unlisted, it is asked about when the table is read.
    odd = [code for code in verdicts if code not in words and verdicts[code] != "keep"]
    codes = [code for code in odd if verdicts[code] == "missing" and len(code) > 1]
    codes += [key for key in spellings if NOT_TAKEN.fullmatch(word_key(words.get(key, key)))]
    members: dict[str, list[str]] = {}
    for key in sorted(spellings.keys() - {*odd, *codes}):
        members.setdefault(words.get(key) or plain(spellings[key]), []).append(key)
    names = sorted(members, key=lambda n: re.sub(r"\d+", lambda d: d[0].zfill(12), value_key(n)))
    control = next((name for name in names if _CONTROL.fullmatch(word_key(name))), None)
    names.sort(key=lambda name: name != control)
    classes = {name: members[name] for name in names} if words else names
    return classes, control is not None, [*codes, *declared.missing]


def _fields(
    table: Table, columns: dict[str, pd.Series], notes: list[str], quoting: list[str]
) -> str:
    counts = {name: cells.value_counts() for name, cells in columns.items()}
    kinds = {name: guess_kind(counts[name]) for name in columns}
    kinds |= {name: ("text", []) for name in quoting}  # a category's values would be listed
    kinds |= {name: ("note", []) for name in notes}
    numbers = [name for name in columns if kinds[name][0] == "number"]
    marks = {name: evident(map(read_number, counts[name].index.tolist())) for name in numbers}
    if table.separator != ";" and any(0 in mark for mark in marks.values()):
        # In such a table, 1,2 is a list of answers and not a number.
        kinds |= {name: ("text", []) for name in numbers if marks[name] == {1}}
    scales = [name for name in columns if kinds[name][0] in {"number", "category"}]
    verdicts = {name: missing_codes(name, counts[name]) for name in scales}
    settled = {code for found in verdicts.values() for code in found if found[code] == "missing"}
    if settled:
        verdicts = {name: missing_codes(name, counts[name], settled) for name in scales}
    return "\n".join(
        f"  {line}"
        for name, cells in columns.items()
        for line in _field(name, cells, *kinds[name], verdicts.get(name, {}), table.declared(name))
    )


def _field(
    name: str,
    cells: pd.Series,
    kind: Kind,
    words: list[str],
    verdicts: dict[str, Verdict],
    declared: Labels,
) -> list[str]:
    codes = {value_key(code): word for code, word in declared.codes.items()}
    missing = [*declared.missing, *(w for w in words if NOT_TAKEN.fullmatch(word_key(w)))]
    if codes:
        held = set(map(value_key, cells.unique()))
        missing += [code for code in codes if NOT_TAKEN.fullmatch(word_key(codes[code]))]
        codes = {code: word for code, word in codes.items() if code not in missing}
        if len(held & codes.keys()) > len(held - codes.keys() - set(missing)):
            kind, verdicts = "category", {c: v for c, v in verdicts.items() if c not in codes}
        else:  # a scale that has only its ends named
            codes = {}
    missing = list(dict.fromkeys(missing + [c for c in verdicts if verdicts[c] == "missing"]))
    unclear = [code for code in verdicts if verdicts[code] == "ask" and code not in missing]
    headers = [name, declared.wording]
    if kind == "category" and not codes and identifies(headers, cells, kind) == "no":
        spellings = dict(sorted(commonest_spellings(cells, str.casefold).items()))
        meanings = _YES_NO if spellings.keys() <= _YES_NO.keys() else spellings
        codes = {cell: meanings[key] for key, cell in spellings.items() if cell not in missing}

    wording = declared.wording if declared.wording not in {"", name} else header_key(name)
    lines = [f"wording: {quoted(wording)}", *[f"kind: {kind}"] * bool(len(cells))]
    if unclear:
        question = (
            f"The column {name!r} holds {', '.join(unclear)}, which may be values or codes for a "
            f"missing one. In the study file, give the field `missing: {quoted(missing + unclear)}`"
            f" if they are codes, and `missing: {quoted(missing)}` if they are values. "
            "Codes that hold in every field can go into the file's own `missing`."
        )
        lines.append(f"ask: {quoted({', '.join(unclear + missing): question})}")
    elif missing:
        lines.append(f"missing: {quoted(missing)}  # remove any that is a real value")
    lines += [f"codes: {quoted(codes)}"] * bool(codes)
    return [f"{quoted(name)}:", *(f"  {line}" for line in lines)]
