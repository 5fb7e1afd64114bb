"""New people, in the very words of the people whom a run learnt from."""

import logging
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from monosem.cohorts.assemble import longest
from monosem.cohorts.disclosure import made_up
from monosem.cohorts.study import (
    SMALLEST_COUNT,
    UNKNOWN,
    Cohort,
    Flow,
    check_limit,
    numbers_of,
    record_lengths,
)
from monosem.cohorts.tables.cells import each, header_key, number_text, value_key, word_key
from monosem.cohorts.tables.files import cell_text
from monosem.cohorts.tables.guess import PERSON_ID
from monosem.cohorts.tables.roster import form_columns, merged_forms, row_numbers
from monosem.cohorts.tables.study_file import Layout
from monosem.cohorts.tables.table import Table, read_table
from monosem.cohorts.tables.values import INTERPRETED, Source, values_of
from monosem.errors import UserError

_USUAL = 0.9  # of the values in training have no more decimals than the field's precision
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}
log = logging.getLogger("monosem")
COLUMNS = ["id", "field", "value", "problem", "training"]
LISTED = 12  # categories


def read_new_people(
    given: Path | pd.DataFrame,
    like: Cohort,
    layout: Layout,
    id: str | None = None,
    others: Iterable[Cohort] = (),
) -> pd.DataFrame:
    """Each person's values as a record shows them, indexed by id, in the table's order.

    `like` is the cohort that the run learnt from, and `others` are the rest of its cohorts.
    """
    table = _new_table(given, like, layout)
    id = id or _id_column(table, layout)
    source, lines = _one_row_each(Source(table, layout), id)
    _refuse_other_units(source, like)
    columns = {field.name: layout.fields[field.name] for field in like.fields}
    values = values_of(source, columns, lines, flow := Flow(""), like.values)
    for step in flow.steps:
        if step.reason == INTERPRETED:
            log.warning("%s: %s: %s.", table.path, step.reason, ", ".join(step.fields))

    exact = _only_people(values, table)
    values = _at_training_precision(exact, like, others)
    if names := ", ".join(values.columns[(values != exact).any()]):
        log.warning("%s: Rounded to the precision that training had: %s.", table.path, names)
    lengths = record_lengths(like.fields, values)
    where = f"{table.path}, line {lengths.idxmax()}: the record"
    check_limit(*longest(like.fields, values), where, "Shorten its longest cell.")
    return values.set_axis(pd.Index(_ids(table, values.index, layout, id), str, name="id"))


def _one_row_each(source: Source[Layout], id: str) -> tuple[Source[Layout], pd.Index]:
    """REDCap's rows, merged up to the label's visit or else to where training had most labels."""
    table, layout, forms = source.table, source.study, form_columns(source.table)
    if not (id and layout.merge_forms and any(forms)):
        return source, table.cells.index
    ids = source.known(id)
    labelled = ids.index.isin(source.known(layout.label).index if layout.label in table else [])
    early = set(map(value_key, layout.early_events))
    unfit = each(table.column(forms.event or id)[ids.index], value_key).isin(early)
    if forms.instrument and layout.label_forms:
        unfit |= ~each(table.column(forms.instrument)[ids.index], value_key).isin(
            layout.label_forms
        )
    unfit = unfit.mask(ids.isin(ids[labelled]), ~labelled)
    source, rows = merged_forms(source, ids, unfit)
    if not rows["used"].all():
        log.warning("%s: Each person's forms are merged, and later visits left out.", table.path)
    return source, table.cells.index.difference(rows.index[~rows["own"]])


def _at_training_precision(
    values: pd.DataFrame, like: Cohort, others: Iterable[Cohort]
) -> pd.DataFrame:
    """To an encoder that met only whole years, 64.1 is not close to 64: it is three other tokens.

    A record of any cohort stays as it is, and so does a value that several in training share.
    """
    rounded, training = values.copy(), like.fitting().values
    for name in [field.name for field in like.fields if field.kind == "number"]:
        counts = training[name][training[name] != UNKNOWN].value_counts()
        if len(counts) > 1:
            # Not the commonest value: a field that is mostly 0 has the precision of the rest.
            places = [len(number.partition(".")[2]) for number in counts.index]
            decimals = np.repeat(places[1:], counts.iloc[1:])
            usual = int(np.quantile(decimals, _USUAL, method="inverted_cdf"))
            rare = ~values[name].isin([UNKNOWN, *counts.index[counts >= SMALLEST_COUNT]])
            rounded.loc[rare, name] = each(values[name][rare], partial(_rounded, usual))
    changed = rounded != values
    if changed.any(axis=None):
        everybody = pd.concat(cohort.values for cohort in (like, *others)).fillna(UNKNOWN)
        members = set(map(tuple, everybody[values.columns].to_numpy(dtype=object)))
        changed[[tuple(row) in members for row in values.to_numpy(dtype=object)]] = False
    return values.mask(changed, rounded)


def _only_people(values: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Without a spreadsheet's notes and totals, which would otherwise get a prediction."""
    empty, first = (values == UNKNOWN).all(axis=1), table.cells.iloc[:, 0][values.index]
    totals = each(first, value_key).isin(_TOTALS) & (first.name not in map(table.header, values))
    if (empty | totals).all():
        raise UserError(f"{table.path} has no value in any field. Fill in a row a person.")
    for line in values.index[empty | totals]:
        why = "no field has a value" if empty[line] else f"{first[line]!r} is not a person"
        log.warning("%s, line %s: %s, so the row is left out.", table.path, line, why)
    return values[~(empty | totals)]


def _rounded(decimals: int, value: str) -> str:
    """A bound is rounded outwards, so that it stays true."""
    number, whole = value.lstrip("<>="), {"<": np.ceil, ">": np.floor}.get(value[0], np.rint)
    scaled = whole(round(float(number) * 10**decimals, 6))
    return value.removesuffix(number) + number_text(scaled / 10**decimals)


def _refuse_other_units(source: Source[Layout], like: Cohort) -> None:
    for name, (column, unit) in source.study.units.items():
        if name in like.values and column in source.table:
            stated = each(source.known(column), value_key).replace(
                source.study.fields[column].codes
            )
            problem = (
                f"is another unit, and {name} must be in {unit}. Convert it, and write {unit}."
            )
            source.table.refuse(column, stated != unit, problem)


def example_table(like: Cohort, layout: Layout, seed: int) -> pd.DataFrame:
    """A made-up person typical of each class, as a table of new people would hold them."""
    values = _at_training_precision(made_up(like, seed).values, like, ())
    for field in like.fields:
        codes = layout.fields[field.name].codes
        # A word is shown as its code only if it would otherwise be read as another code.
        taken = {value_key(code): word for code, word in codes.items()}
        cells = {w: code for code, w in codes.items() if taken.get(value_key(w), w) != w}
        if field.kind == "number":
            cells = {v: cell_text(float(v)) for v in values[field.name] if v != UNKNOWN}
        values[field.name] = [(cells | {UNKNOWN: ""}).get(v, v) for v in values[field.name]]
    return values.reset_index(names=layout.id or "id", allow_duplicates=True)


def _new_table(given: Path | pd.DataFrame, like: Cohort, layout: Layout) -> Table:
    """The table, which has a column for each field: under its name, or else its wording."""
    names = list(like.values)
    uses = Counter(header_key(word) for f in like.fields for word in (f.name, f.wording))
    aliases = {f.name: f.wording for f in like.fields if uses[header_key(f.wording)] == 1}
    fix = (
        f" The run needs a column for each of its fields, even if it is empty: {', '.join(names)}. "
        "`monosem explain RUN --example` prints such a table."
    )
    notes = [field.name for field in like.fields if field.kind == "note"]
    table = read_table(given, names, Flow(""), "", layout.encoding, "", aliases, fix, notes)
    check_limit("people", len(table.cells), table.path, "Explain it in parts.")
    for note in table.notes:
        log.warning("%s: %s.", table.path, note)
    return table


def _id_column(table: Table, layout: Layout) -> str:
    fields = set(map(header_key, layout.fields))
    personal = [name for name in table.cells if PERSON_ID.fullmatch(word_key(name))]
    usual = (n for n in (layout.id, "id", *personal) if n in table and header_key(n) not in fields)
    return next(usual, "")


def _ids(table: Table, lines: pd.Index, layout: Layout, name: str) -> pd.Series:
    """Who is on each of those lines. Where a person has several visits, each is explained."""
    if not name:
        log.warning("%s has no id column, so rows are numbered. --id names one.", table.path)
        return row_numbers(table)[lines]
    ids = each(table.column(name)[lines], lambda cell: cell.removesuffix(".0"))
    table.refuse(name, ids == "", "is empty: there is no id. Give one, or remove the row.")
    if each(ids, value_key).duplicated().any():
        for visit in filter(table.__contains__, layout.visit):
            ids = ids + ", " + table.column(visit)[lines]
    fix = ". Remove one of the rows, or name a column that tells them apart with --id."
    table.refuse_repeats(name, each(ids, value_key), fix)
    return ids


def unusual_values(values: pd.DataFrame, training: Cohort, layout: Layout) -> pd.DataFrame:
    """A row for each such value, in the order of the people. Free text has no range."""
    found = []
    for name, cells in values.items():
        kind, seen = layout.fields[name].kind, training.values[name]
        known, usual = cells[cells != UNKNOWN], seen[seen != UNKNOWN]
        problems, span = {}, ""
        if len(usual) == len(seen):
            problems["missing, as it never was in training"] = cells[cells == UNKNOWN]
        if usual.empty and kind != "note":
            problems["known, as it never was in training"] = known
        elif kind in {"number", "date"}:
            # Dates are written year first, so their words are in order.
            new, old = (numbers_of(v) if kind == "number" else v for v in (known, usual))
            problems["below the training range"] = known[new < old.min()]
            problems["above the training range"] = known[new > old.max()]
            unmet = known.str.match("[<>]") & ~known.isin(usual) & new.between(old.min(), old.max())
            problems["a bound that training never met"] = known[unmet]
            span = f"{usual[old.idxmin()]} to {usual[old.idxmax()]}"
        elif kind == "category":
            problems["a category that training never met"] = known[~known.isin(usual)]
            words = usual.value_counts().index
            span = ", ".join(words[:LISTED]) + ", …" * (len(words) > LISTED)
        for problem, odd in problems.items():
            found += [(person, name, value, problem, span) for person, value in odd.items()]
    place = {person: row for row, person in enumerate(values.index)}
    return pd.DataFrame(sorted(found, key=lambda row: place[row[0]]), columns=COLUMNS)
