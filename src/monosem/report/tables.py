"""Tables and numbers, on a page and as CSV and LaTeX."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby

import numpy as np
import pandas as pd

from monosem.cohorts.disclosure import RULE, count, publishable
from monosem.report import latex
from monosem.report.names import name, named
from monosem.report.page import TOO_FEW, Exhibit, Html, captioned
from monosem.report.spreadsheet import rows_to_csv


def number(value: float) -> str:
    """Three significant figures."""
    if not math.isfinite(value):
        return "undefined"
    if value == 0:
        return "0"
    text = f"{float(f'{value:.3g}'):,.0f}" if 99.95 <= abs(value) < 1e7 else f"{value:#.3g}"
    if RULE.holds and abs(value) < 1:  # zeros would claim a precision that rounding has taken
        text = f"{value:.3g}"
    return text.replace("-", "−")


def percent(share: float) -> str:
    """A share, out of a hundred."""
    return number(100 * share) + "%" * math.isfinite(share)


@dataclass(frozen=True)
class Numbers:
    """A cell that holds numbers. In a CSV file, each gets a column of its own."""

    text: str
    parts: Mapping[str, str]  # by what is added to the column's name

    def __str__(self) -> str:
        return self.text

    def __add__(self, other: "Numbers") -> "Numbers":
        return Numbers(self.text + other.text, {**self.parts, **other.parts})


def numbers(
    template: str = "{}", value: float | str | None = None, **named: float | str
) -> Numbers:
    """A template filled with a value and with named ones. Text is a number already written."""
    given = named if value is None else {"": value} | named
    parts = {key: v if isinstance(v, str) else number(v) for key, v in given.items()}
    return Numbers(template.format(*parts.values()), parts)


def interval(middle: float, low: float, high: float) -> Numbers:
    """A value with its bounds, which no line break parts."""
    return numbers("{} [{},\u00a0{}]", middle, low=low, high=high)


def p_value(p: float) -> Numbers:
    """A probability that never prints as zero."""
    return numbers(value="< 1e−16" if p < 1e-16 else p)


def counted(n: int) -> Numbers:
    """A count of people."""
    return numbers(value=count(n))


def undefined(n: int) -> Numbers:
    """A note of how many values a summary lacks, if any."""
    return numbers(" (+{} undefined)", undefined=count(n)) if n else numbers("")


@dataclass(frozen=True)
class Table(Exhibit):
    """Cells under a header of one row or several."""

    columns: Sequence[tuple[str, ...]]
    rows: Sequence[Sequence[str | Numbers]]
    kind = "table"

    @property
    def _head(self) -> list[list[tuple[str, int]]]:
        """Each cell of the header, with the columns that it spans."""
        *upper, last = ([c[: n + 1] for c in self.columns] for n in range(len(self.columns[0])))
        spanning = [[(names[-1], len(list(run))) for names, run in groupby(row)] for row in upper]
        return [*spanning, [(names[-1], 1) for names in last]]

    def markup(self, caption: str) -> str:
        head = ([f'<th colspan="{n}">{escape(text)}</th>' for text, n in row] for row in self._head)
        body = ([f"<td>{escape(str(cell))}</td>" for cell in row] for row in self.rows)
        top, rest = ("".join(f"<tr>{''.join(r)}</tr>\n" for r in rows) for rows in (head, body))
        return (
            f'<div class="ms-scroll"><table><thead>{top}</thead><tbody>{rest}</tbody></table></div>'
        )

    def files(self, caption: str) -> dict[str, str]:
        columns = []
        for names, cells in zip(self.columns, zip(*self.rows, strict=True), strict=True):
            title = ", ".join(filter(None, names)).removesuffix(" [95% CI]")
            parts = [part for cell in cells if isinstance(cell, Numbers) for part in cell.parts]
            for part in dict.fromkeys(parts or [""]):
                columns.append([f"{title} {part}".strip(), *(_plain(c, part) for c in cells)])
        body = [list(map(str, row)) for row in self.rows]
        csv = rows_to_csv(zip(*columns, strict=True))
        return {"csv": csv, "tex": latex.table(self._head, body, caption)}


def _plain(cell: str | Numbers, part: str) -> str:
    if isinstance(cell, str):
        return cell
    return cell.parts.get(part, "").replace("−", "-").replace(",", "")


def _cell(value: object) -> str | Numbers:
    if isinstance(value, float | np.floating):
        return numbers(value=float(value))
    return value if isinstance(value, Numbers) else str(value)


def table(frame: pd.DataFrame, caption: str) -> Html:
    """A table with its caption. The index is shown if it has a name.

    Numbers in a column `n` are counts of people, and their rows fall under the rule of disclosure.
    """
    if "n" in frame and pd.api.types.is_integer_dtype(frame["n"]):
        frame = publishable(frame).assign(n=lambda rows: rows.n.map(counted))
    if frame.empty:
        return captioned(TOO_FEW, caption)
    frame = frame.reset_index() if any(frame.index.names) else frame
    columns = [tuple(map(str, c if isinstance(c, tuple) else [c])) for c in frame.columns]
    rows = [list(map(_cell, row)) for row in frame.itertuples(index=False)]
    return Table(columns, rows).shown(caption)


def wide(
    tidy: pd.DataFrame, rows: list[str], columns: str | list[str], values: str = "value"
) -> pd.DataFrame:
    """A tidy table spread out in its own order, with keys spelt out and gaps left as dashes."""
    cells = named(tidy).assign(cell=tidy[values].map(_cell).astype(object))
    spread = cells.pivot_table("cell", rows, columns, aggfunc="first", sort=False)
    return spread.fillna("–").rename_axis(index=[name(row).replace("_", " ") for row in rows])
