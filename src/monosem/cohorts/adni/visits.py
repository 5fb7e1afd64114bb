"""From a row per visit to the rows that describe each person at baseline."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from monosem.cohorts.adni.dictionary import age_of
from monosem.cohorts.flow import Flow
from monosem.cohorts.listed import present
from monosem.cohorts.table import read_table
from monosem.errors import UserError

_VISITS = {
    **dict.fromkeys(["sc", "v01", "4_sc"], "screening"),
    **dict.fromkeys(["bl", "v03", "4_bl"], "baseline"),
}
_ROLLOVER = ["init", "v06", "4_init"]


def read_visits(path: Path, names: Sequence[str], flow: Flow, coded: bool = True) -> pd.DataFrame:
    """The named columns and each row's phase, date and visit, indexed by RID, earliest first.

    With `coded`, the table must say which visit each row is.
    """
    table = read_table(path, ["RID"], flow)
    if coded and "VISCODE" not in table and "VISCODE2" not in table:
        raise UserError(f"{path} has no column VISCODE or VISCODE2. Download it with all columns.")
    code, code2 = present(table, "VISCODE"), present(table, "VISCODE2")
    visit = code2.map(_VISITS).astype(object).fillna(code.map(_VISITS))
    # A phase may call its own first visit a baseline, while VISCODE2 counts months since the first.
    later = code.isin(_ROLLOVER) | code2.isin(_ROLLOVER) | code2.astype(str).str.fullmatch(r"m\d+")
    dates = present(table, "EXAMDATE").fillna(present(table, "VISDATE"))

    rows = pd.DataFrame({name: present(table, name) for name in names}, table.cells.index)
    rows = rows.assign(
        blanks=rows.isna().sum(axis=1),
        rid=present(table, "RID").str.replace(r"^0+(?=.)", "", regex=True),
        phase=present(table, "PHASE"),
        visit=visit.mask(later),
        date=pd.to_datetime(dates.str[:10], format="mixed", errors="coerce"),
    )
    if rows["rid"].isna().any():
        flow.note("Rows without a RID were skipped")
    rows = rows.assign(age=rows["phase"].map(age_of), later=rows["visit"] != "screening")
    # The values break the last ties, so that the order of the file's rows decides nothing.
    order = ["age", "date", "later", "blanks", *names]
    return rows.dropna(subset="rid").sort_values(order).set_index("rid")


def earliest(rows: pd.DataFrame) -> pd.DataFrame:
    """Each person's first row."""
    return rows[~rows.index.duplicated()]


def baseline_and_screening(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each person's first baseline, and the last screening that does not come after it."""
    baseline = earliest(rows[rows["visit"] == "baseline"])
    screening = rows[rows["visit"] == "screening"]
    own = baseline[["date", "age"]].reindex(screening.index)
    after = (screening[["date", "age"]] > own).any(axis=1)
    order = ["age", "date", "blanks"]
    return baseline, earliest(screening[~after].sort_values(order, ascending=[False, False, True]))
