"""One prediction, drawn from the fields through the features."""

from collections.abc import Sequence
from textwrap import shorten

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from monosem.cohorts.study import Cohort
from monosem.report.figures import DIVERGING, figure, panels
from monosem.report.page import Html
from monosem.report.tables import number

FEATURES, FIELDS = 12, 10
COLUMNS = (0.27, 0.43, 0.87, 0.97)  # where a field ends, a feature starts and ends, and the result


def trace_figure(
    scores: np.ndarray, person: Cohort, names: Sequence[str], target: int, change: float
) -> Html:
    """`scores` has fields against features. The largest are drawn, and the rest are pooled."""
    written = [
        f"{f.wording} {v}" for f, v in zip(person.fields, person.values.iloc[0], strict=True)
    ]
    links = pd.DataFrame(scores, written, [f"{words} (#{i})" for i, words in enumerate(names)])
    top = links.sum().abs().nlargest(FEATURES).index
    own = _pooled(links[top], FIELDS)
    totals = own.sum()
    totals["all other features"] = scores.sum() - totals.sum()
    totals["the SAE's error"] = change - scores.sum()
    fig, (ax,) = panels(1, height=4.2)
    fig.set_figwidth(8.5)
    ax.set(xlim=(0, 1), ylim=(1.03, -0.1))
    ax.set_axis_off()
    left, middle = np.linspace(0, 1, len(own) + 2)[1:-1], np.linspace(0, 1, len(totals))
    unit = max(totals.abs().max(), own.abs().max(axis=None)) or 1.0
    for y, (words, row) in zip(left, own.iterrows(), strict=True):
        ax.text(COLUMNS[0] - 0.005, y, shorten(words, 36, placeholder="…"), ha="right", va="center")
        for end, score in zip(middle, row, strict=False):
            _link(ax, COLUMNS[:2], (y, end), score / unit)
    for y, (words, score) in zip(middle, totals.items(), strict=True):
        ax.text(COLUMNS[1] + 0.005, y, words if len(words) < 48 else f"…{words[-46:]}", va="center")
        ax.text(COLUMNS[2] - 0.005, y, f"{score:+.2f}".replace("-", "−"), ha="right", va="center")
        _link(ax, COLUMNS[2:], (y, 0.5), score / unit)
    result = shorten(person.classes[target], 30, placeholder="…")
    ax.text(COLUMNS[3] + 0.005, 0.5, f"{result}: {number(change)}", rotation=90, va="center")
    for x, title, side in [(COLUMNS[0], "Field", "right"), (COLUMNS[1], "Feature", "left")]:
        ax.text(x, -0.07, title, ha=side, weight="bold")
    ax.text(1, -0.07, "Prediction", ha="right", weight="bold")
    caption = (
        f"A record of class {person.labels.iloc[0]}, predicted {person.classes[target]}. The "
        f"log-odds of that differ from the reference's by {number(change)}, and the numbers add up "
        "to it. A line's width is its score; green supports the prediction and red opposes it."
    )
    return figure(fig, caption)


def _pooled(links: pd.DataFrame, rows: int) -> pd.DataFrame:
    order = np.argsort(-links.abs().sum(axis=1).to_numpy(), kind="stable")
    if len(links) <= rows + 1:
        return links.iloc[order]
    others = links.iloc[order[rows:]].sum().to_frame("all other fields").T
    return pd.concat([links.iloc[order[:rows]], others])


def _link(ax: Axes, x: Sequence[float], y: Sequence[float], share: float) -> None:
    if abs(share) > 0.002:
        t = np.linspace(0, 1, 16)
        look = {"color": DIVERGING(float(share > 0)), "alpha": 0.75, "solid_capstyle": "butt"}
        path = x[0] + (x[1] - x[0]) * t, y[0] + (y[1] - y[0]) * t**2 * (3 - 2 * t)
        ax.plot(*path, linewidth=14 * abs(share), **look)
