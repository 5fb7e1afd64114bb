"""Cohort maps, with the fields coloured by subgroup."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from monosem.cohorts.disclosure import count, enough
from monosem.cohorts.study import Cohort
from monosem.report.figures import figure, palette, panels
from monosem.report.names import name
from monosem.report.page import Html, say, tabs
from monosem.report.tables import table, wide

CLASS = ["task", "class"]
Colours = Mapping[str, str]
UNIT = (-0.06, 1.06)
MEASURES = {
    "pc1_share": "PC1 share",
    "layout_linearity": "Layout linearity",
    "off_diagonal": "Off-diagonal",
}


@dataclass(frozen=True)
class ClassViews:
    """Each class's count `n` of correctly classified patients, and the fewest that are shown."""

    sizes: pd.DataFrame
    fewest: int

    def tabs(
        self,
        tidy: pd.DataFrame,
        draw: Callable[[pd.DataFrame, str], Html],
        if_empty: str,
        routes: Sequence[str] = ("position", "sae"),
    ) -> Html:
        """`draw` is given one class and route, with each method's name as `panel`, and who it is.

        The random control stands beside every route, and the other input methods with no SAE.
        """
        tidy, tasks = tidy.assign(panel=tidy.method.map(name)), dict[str, dict[str, Html]]()
        side = tidy.route.replace("input", "position")
        for task, label, n in self.sizes[[*CLASS, "n"]].itertuples(index=False):
            own = (tidy.task == task) & (tidy["class"] == label)
            if n < self.fewest or not enough(n):
                view = say(
                    "No view: too few test patients of this class were explained and correctly "
                    "classified."
                )
            elif not own.any():
                view = say(f"No view. {if_empty}")
            else:
                whom = f"{count(n)} correctly classified test patients of {label}"
                parts = {r: tidy[own & ((side == r) | (tidy.method == "random"))] for r in routes}
                view = tabs({name(route): draw(part, whom) for route, part in parts.items()})
            tasks.setdefault(name(task), {})[label] = view
        return tabs({task: tabs(classes) for task, classes in tasks.items()})


def subgroup_colours(people: Cohort) -> dict[str, str]:
    """Each subgroup's colour, in the order of the fields."""
    colours = palette(field.subgroup for field in people.fields)
    return {subgroup: to_hex(colour) for subgroup, colour in colours.items()}  # type: ignore[arg-type]


def colour_key(colours: Colours) -> Html:
    """The legend, as text that wraps: a cohort can have as many subgroups as fields."""
    entries = (
        f'<span style="display: inline-block; margin-right: 0.8em">'
        f'<span style="color: {colour}">●</span> {escape(subgroup)}</span>'
        for subgroup, colour in colours.items()
    )
    return Html(f"<p><small>{' '.join(entries)}</small></p>")


def umap_grid(
    layouts: pd.DataFrame, colours: Colours, whom: str, means: bool, corner: float | None = None
) -> Html:
    """A layout for each `panel`. With `means`, a field is one dot, and no patient is shown.

    Given a `corner`, it is boxed, and only the patients' positive scores are drawn.
    """
    if layouts.empty:
        return say("No field's score differs between these patients, so there is no layout.")
    dots = "a field's mean position" if means else "one patient's score for one field"
    if means:
        by = ["panel", "subgroup", "field"]
        layouts = layouts.groupby(by, sort=False)[["u1", "u2"]].mean().reset_index()
    positive = corner is not None and not means
    fig, grid = _grid(layouts, "UMAP 1", "UMAP 2")
    for ax, part in grid:
        # Shuffled, or the last subgroup would cover the others.
        part = (part[part.score > 0] if positive else part).sample(frac=1, random_state=0)
        ax.plot([0, 1], [0, 1], color="0.6", linewidth=0.6)
        look = {"s": 18 if means else 7, "linewidths": 0, "rasterized": not means}
        ax.scatter(part.u1, part.u2, c=list(part.subgroup.map(colours)), **look)  # type: ignore[arg-type]
        ax.set(ylim=UNIT, yticks=[0, 1])
        if corner is not None:
            ax.add_patch(Rectangle((corner, corner), 1 - corner, 1 - corner, fill=False, ec="k"))
    caption = f"A UMAP of each field over {whom}. A dot is {dots}"
    return figure(fig, caption + (", where it is positive." if positive else "."), colours)


def pc1_strips(points: pd.DataFrame, colours: Colours, whom: str, threshold: float) -> Html:
    """Every field's place on PC1, with a row for each `panel`."""
    rows = list(points.panel.unique())
    fig, (ax,) = panels(1, height=0.3 + 0.27 * len(rows))
    fig.set_figwidth(8)
    offsets = dict(zip(colours, np.linspace(-0.3, 0.3, len(colours) + 2)[1:-1], strict=True))
    y = points.panel.map(rows.index) + points.subgroup.map(offsets)
    ax.axvspan(threshold, UNIT[1], color="0.92", zorder=0)
    ax.scatter(points.pc1, y, c=list(points.subgroup.map(colours)), s=20, linewidths=0)
    ax.set(xlim=UNIT, ylim=(len(rows) - 0.5, -0.5), xlabel="PC1, scaled (higher is more important)")
    ax.set_yticks(range(len(rows)), rows)
    return figure(fig, f"A dot is a field, over {whom}. The band starts at {threshold:g}.", colours)


def pca_grid(points: pd.DataFrame, colours: Colours, whom: str) -> Html:
    """The fields on the first two components, in one unit, for each `panel`."""
    fig, grid = _grid(points, "PC1, scaled", "PC2, in the same unit")
    limit = max(0.56, 1.1 * points.pc2.abs().max())
    for ax, part in grid:
        ax.scatter(part.pc1, part.pc2, c=list(part.subgroup.map(colours)), s=16, linewidths=0)
        ax.set(ylim=(-limit, limit), yticks=[-0.5, 0, 0.5])
    return figure(
        fig, f"A dot is a field, over {whom}. A linear structure is a level line.", colours
    )


def _grid(
    tidy: pd.DataFrame, xlabel: str, ylabel: str
) -> tuple[Figure, Iterator[tuple[Axes, pd.DataFrame]]]:
    parts = dict(iter(tidy.groupby("panel", sort=False)))
    fig, axes = panels(len(parts), 4, height=1.75 if len(parts) > 3 else 2.4, sharey=True)
    for ax, title in zip(axes, parts, strict=True):
        ax.set(xlim=UNIT, xticks=[0, 1])
        ax.set_title(title.replace(" = ", " =\n"), y=1)  # a fixed place saves a costly search
        ax.grid(False)
    fig.supxlabel(xlabel, fontsize="medium")
    fig.supylabel(ylabel, fontsize="medium")
    return fig, zip(axes, parts.values(), strict=True)


def linearity_table(checks: pd.DataFrame, whom: str) -> Html:
    """Methods against the measures of linearity."""
    spread = wide(checks.assign(measure=checks.metric.map(MEASURES)), ["method"], "measure")
    caption = f"Over {whom}. More linear is higher, but lower for the off-diagonal."
    return table(spread[[title for title in MEASURES.values() if title in spread]], caption)
