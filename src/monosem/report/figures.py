"""The book's look, and charts that several chapters draw."""

import io
import warnings
from collections.abc import Iterable, Sequence
from html import escape

import matplotlib
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from monosem.report.names import METHODS, name, named
from monosem.report.page import Html, captioned

sns.set_theme(style="whitegrid", palette="colorblind", font_scale=0.8)
# The browser draws the text, in any script; and a dollar sign in a class name is not maths.
matplotlib.rcParams.update(
    {"svg.fonttype": "none", "svg.hashsalt": "monosem", "text.parse_math": False}
)
warnings.filterwarnings("ignore", "Glyph .* missing from font")

DIVERGING = sns.blend_palette(["#9e1b1b", "white", "#4fb35f"], as_cmap=True)
# tab20 runs in pairs of dark and light. The methods that are most often drawn get dark ones.
_ORDER = [1, 0, 2, 3, 4, 5, 7, 9, 8, 13, 11, 6, 12, 17, 19, 20, 10, 16, 18, 14, 15]
_COLOURS = [[*sns.color_palette("tab20"), "black"][place] for place in _ORDER]
_FIXED = dict(zip(map(name, METHODS), _COLOURS, strict=True)) | {
    name("position"): "#8c8c8c",
    name("pullback"): "#e69f00",
    name("sae"): "#0072b2",
    name("input"): "#cc79a7",
}


def palette(levels: Iterable[str]) -> dict[str, object]:
    """A method or a route has its own colour; other levels, such as classes, go by their order."""
    levels = list(dict.fromkeys(levels))
    spare = sns.color_palette("colorblind" if len(levels) <= 10 else "husl", len(levels))
    return {level: _FIXED.get(level, colour) for level, colour in zip(levels, spare, strict=True)}


def panels(
    count: int, columns: int = 3, height: float = 2.3, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    """A figure as wide as the page, with a grid of axes."""
    columns = min(count, columns)
    rows = -(-count // columns)
    fig = Figure((8 if columns > 1 else 6, height * rows + 0.4), layout="constrained")
    axes = list(fig.subplots(rows, columns, squeeze=False, sharey=sharey).flat)
    for unused in axes[count:]:
        unused.remove()
    return fig, axes[:count]


def one_legend(fig: Figure, headings: Sequence[str] = ()) -> None:
    """The panels' legends, merged above the figure, without these of seaborn's headings."""
    entries: dict[str, Artist] = {}
    for ax in fig.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
        if legend := ax.get_legend():
            legend.remove()
    entries = {label: handle for label, handle in entries.items() if label not in headings}
    if entries:
        columns = min(len(entries), max(1, 80 // (max(map(len, entries)) + 5)))
        fig.legend(
            entries.values(), entries, loc="outside upper center", ncols=columns, frameon=False
        )


def log_axis(ax: Axes, which: str) -> None:
    """A logarithmic axis with plain numbers on it."""
    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    low, high = axis.get_view_interval()
    room = 100 if which == "y" else 20  # labels side by side need more of it
    axis.set_major_locator(
        matplotlib.ticker.LogLocator(subs=(1, 2, 5) if high < room * low else (1,))
    )
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def figure(fig: Figure, caption: str) -> Html:
    """A figure with its caption, as SVG in the page."""
    drawn = io.StringIO()
    fig.savefig(drawn, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"]))
    svg = drawn.getvalue().partition("<svg ")[2]
    return captioned(f'<svg role="img" aria-label="{escape(caption)}" {svg}', caption)


def curves(
    tidy: pd.DataFrame,
    x: str,
    hue: str,
    panel: str = "metric",
    style: str | None = None,
    log_x: bool = False,
    log_y: Sequence[str] = (),
) -> Figure:
    """`value` against `x`: a panel for each level of `panel`, and a line for each of `hue`."""
    data, levels = named(tidy), tidy[panel].unique()
    fig, axes = panels(len(levels), columns=2 if len(levels) == 4 else 3)
    look = {"hue": hue, "style": style, "palette": palette(data[hue]), "errorbar": None}
    for ax, level in zip(axes, levels, strict=True):
        part = data[(tidy[panel] == level).to_numpy()]
        sns.lineplot(part, x=x, y="value", marker="o", markersize=3, mew=0, ax=ax, **look)
        ax.set(xlabel=name(x).replace("_", " "), ylabel=name(level))
        if log_x:
            log_axis(ax, "x")
        if level in log_y and (part.value > 0).any():
            log_axis(ax, "y")
    one_legend(fig, [hue, style] if style else [])
    return fig


def matrix(values: pd.DataFrame, label: str, limit: float | None = None) -> Figure:
    """A table of signed values in colour, with the numbers written in."""
    limit = limit or float(np.nanmax(values.abs().to_numpy())) or 1.0
    rows, columns = (max(len(str(label)) for label in axis) for axis in values.axes)
    size = 2 + 0.09 * rows + 0.55 * values.shape[1], 0.7 + 0.05 * columns + 0.24 * len(values)
    fig = Figure(size, layout="constrained")
    scale = {"cmap": DIVERGING, "vmin": -limit, "vmax": limit, "cbar_kws": {"label": label}}
    ax = sns.heatmap(values, annot=True, fmt="z.2f", yticklabels=True, ax=fig.subplots(), **scale)
    ax.set(xlabel=None, ylabel=None)
    ax.set_xticks(ax.get_xticks(), values.columns, rotation=35, ha="right")
    ax.tick_params("y", rotation=0)
    return fig


def histograms(tidy: pd.DataFrame, hue: str, xlabel: str, ylabel: str) -> Figure:
    """The spread of `value`, as an outline for each level of `hue`."""
    data, (fig, (ax,)) = named(tidy), panels(1)
    for level, colour in palette(data[hue]).items():
        values = data.value[data[hue] == level]
        sns.histplot(values, bins=30, element="step", fill=False, color=colour, label=level, ax=ax)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    one_legend(fig)
    return fig
