"""Tables and numbers, as a page shows them."""

import math

import pandas as pd

from monosem.cohorts.disclosure import RULE, count, publishable
from monosem.report.names import name, named
from monosem.report.page import TOO_FEW, Html, captioned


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


def interval(middle: float, low: float, high: float) -> str:
    """A value with its bounds, which no line break parts."""
    return f"{number(middle)} [{number(low)},\u00a0{number(high)}]"


def p_value(p: float) -> str:
    """A probability that never prints as zero."""
    return "< 1e−16" if p < 1e-16 else number(p)


def table(frame: pd.DataFrame, caption: str) -> Html:
    """A table with its caption. The index is shown if it has a name.

    Numbers in a column `n` are counts of people, and their rows fall under the rule of disclosure.
    """
    if "n" in frame and pd.api.types.is_integer_dtype(frame["n"]):
        frame = publishable(frame).assign(n=lambda rows: rows.n.map(count))
    if frame.empty:
        return captioned(TOO_FEW.markup, caption)
    frame = frame.reset_index() if any(frame.index.names) else frame
    cells = frame.map(lambda cell: number(cell) if isinstance(cell, float) else cell)
    cells = cells.rename_axis(columns=[None] * cells.columns.nlevels)
    with pd.option_context("display.max_colwidth", None):
        markup = cells.to_html(index=False, border=0, escape=True, justify="left")
    markup = markup.replace(' class="dataframe"', "", 1)  # themes restyle that class
    return captioned(f'<div class="ms-scroll">{markup}</div>', caption)


def wide(
    tidy: pd.DataFrame, rows: list[str], columns: str | list[str], values: str = "value"
) -> pd.DataFrame:
    """A tidy table spread out in its own order, with keys spelt out and gaps left as dashes."""
    cells = named(tidy).assign(
        cell=tidy[values].map(lambda v: number(v) if isinstance(v, float) else v)
    )
    spread = cells.pivot_table("cell", rows, columns, aggfunc="first", sort=False)
    return spread.fillna("–").rename_axis(index=[name(row).replace("_", " ") for row in rows])
