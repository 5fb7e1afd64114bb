"""The book's look, and charts that several chapters draw."""

import io
import math
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape

import matplotlib
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from monosem.report.names import name, named
from monosem.report.page import Exhibit, Html

sns.set_theme(style="whitegrid", palette="colorblind", font_scale=0.8)
# The browser draws the text, in any script; and a dollar sign in a class name is not maths.
matplotlib.rcParams.update(
    {"svg.fonttype": "none", "svg.hashsalt": "monosem", "text.parse_math": False}
)
warnings.filterwarnings("ignore", "Glyph .* missing from font")

DIVERGING = sns.blend_palette(["#9e1b1b", "white", "#4fb35f"], as_cmap=True)
LINE, LETTER = 11, 5  # points of a line and of a letter, in an SVG file
# tab20 runs in pairs of dark and light. The methods that are most often drawn get dark ones.
_TAB20 = {"activation": 1, "conductance": 0, "feature_ablation": 2, "gradient_shap": 3}
_TAB20 |= {"gradient_x_activation": 4, "integrated_gradients": 5, "deeplift_shap": 7, "average": 9}
_TAB20 |= {"teo": 8, "teo_umap": 13, "deo": 11, "feo": 6, "quadratic": 12, "transmm": 17}
_TAB20 |= {"gated_attention": 19, "shapley": 10, "additive": 16, "input_gradient": 18}
_TAB20 |= {"random": 14, "constant": 15}
_FIXED = {name(method): sns.color_palette("tab20")[place] for method, place in _TAB20.items()} | {
    name("occlusion"): "black",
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


@dataclass(frozen=True)
class Chart(Exhibit):
    """A drawn figure. Its file also holds the `key`, a legend that the page gives as text."""

    inner: str  # the SVG element, from its attributes on
    size: tuple[float, float]
    key: Mapping[str, str]

    def markup(self, caption: str) -> str:
        return f'<svg role="img" aria-label="{escape(caption)}" {self.inner}'

    def files(self, caption: str) -> dict[str, str]:
        (width, y), x = self.size, math.inf
        parts = [re.sub(r'="([\d.]+)pt"', r'="\1"', self.markup(caption), count=2)]
        for label, colour in self.key.items():
            room = LETTER * len(label) + 24
            if x + room > width:
                x, y = 6, y + LINE
            parts.append(f'<circle cx="{x + 3}" cy="{y - 3}" r="3" fill="{colour}"/>')
            parts.append(f'<text x="{x + 9}" y="{y}">{escape(label)}</text>')
            x += room
        return {"svg": svg_document(parts, width, y + 6 * bool(self.key))}


def svg_document(parts: Iterable[str], width: float, height: float) -> str:
    """Elements as a file, on a white ground."""
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n<svg xmlns="http://www.w3.org/2000/svg" '
        f'xmlns:xlink="http://www.w3.org/1999/xlink" width="{width:g}pt" height="{height:g}pt" '
        f'viewBox="0 0 {width:g} {height:g}" font-size="9" font-family="Arial, sans-serif">'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(parts)}</svg>'
    )


def figure(fig: Figure, caption: str, key: Mapping[str, str] | None = None) -> Html:
    """A figure with its caption, as SVG in the page."""
    drawn = io.StringIO()
    fig.savefig(drawn, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"]))
    size = 72 * fig.get_figwidth(), 72 * fig.get_figheight()
    return Chart(drawn.getvalue().partition("<svg ")[2], size, key or {}).shown(caption)


def curves(
    tidy: pd.DataFrame,
    x: str,
    hue: str,
    style: str | None = None,
    log_x: bool = False,
    log_y: Sequence[str] = (),
) -> Figure:
    """`value` against `x`: a panel for each `metric`, and a line for each of `hue`."""
    data, levels = named(tidy), tidy.metric.unique()
    fig, axes = panels(len(levels), columns=2 if len(levels) == 4 else 3)
    look = {"hue": hue, "style": style, "palette": palette(data[hue]), "errorbar": None}
    for ax, level in zip(axes, levels, strict=True):
        part = data[(tidy.metric == level).to_numpy()]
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
