"""Paired tests, as tables, figures and sentences."""

from collections.abc import Sequence

import pandas as pd

from monosem.cohorts.disclosure import (
    count,
    publishable,
)
from monosem.report.figures import figure, one_legend, palette, panels
from monosem.report.names import in_method_order, name, named
from monosem.report.page import TOO_FEW, Html, tabs
from monosem.report.scores import DECIDING, direction
from monosem.report.tables import interval, p_value, table
from monosem.stats import LOGGED


def tests_table(tests: pd.DataFrame, metrics: Sequence[str] = DECIDING) -> Html:
    """A family's tests, with a tab for each task and split, and within it for each metric."""
    keys = ["method", *(key for key in ("class", "route") if len(set(tests.get(key, ()))) > 1)]
    if tests.method.nunique() == 1 and tests.against.nunique() > 1:  # one method against many
        keys = ["against", "against_route"]
    caption = (
        "d is Cohen's, and r the rank-biserial correlation. "
        f"q is adjusted over this family's {tests.p_wilcoxon.count()} tests."
    )

    def of_metric(part: pd.DataFrame, metric: str) -> Html:
        shown = named(publishable(in_method_order(part[part.metric == metric])))
        frame = shown[[*keys, "verdict"]].rename(columns={"against_route": "route"})
        rows = list(shown.itertuples())
        frame["difference [95% CI]"] = [interval(row.difference, row.low, row.high) for row in rows]
        frame[["d", "r", "t"]] = shown[["d", "r", "t"]]
        frame["q\u00a0(t)"] = shown.q_t.map(p_value)
        frame["W"] = shown.w.map("{:g}".format).mask(shown.w.isna(), "undefined")
        frame["q\u00a0(W)"] = shown.q_wilcoxon.map(p_value)
        frame["n"] = [
            count(row.n) + f" (+{count(row.undefined)} undefined)" * bool(row.undefined)
            for row in rows
        ]
        logs = " of natural logs" * (metric in LOGGED)
        return table(frame, f"{direction(metric)}. Paired differences{logs}. {caption}")

    parts = tests.groupby(["task", "split"], sort=False)
    return tabs({name(*at): tabs({name(m): of_metric(p, m) for m in metrics}) for at, p in parts})


def effects(tests: pd.DataFrame, hue: str) -> Html:
    """The mean paired differences of one task and split, with their intervals."""
    shown = named(in_method_order(publishable(tests)))
    if shown.empty:
        return TOO_FEW
    order, colours = list(shown.method.unique()), palette(shown[hue])
    fig, axes = panels(len(DECIDING), 4, height=0.9 + 0.28 * len(order), sharey=True)
    for ax, metric in zip(axes, DECIDING, strict=True):
        ax.axvline(0, color="black", linewidth=0.8)
        for i, (level, colour) in enumerate(colours.items()):
            part = shown[(shown.metric == name(metric)) & (shown[hue] == level)]
            y = part.method.map(order.index).astype(float) + 0.5 * ((i + 0.5) / len(colours) - 0.5)
            ax.hlines(y, part.low, part.high, color=colour)
            ax.plot(part.difference, y, "o", color=colour, markersize=4, label=level)
        label = "Δ " + "ln " * (metric in LOGGED) + direction(metric).replace(" (", "\n(")
        ax.set(xlabel=label, ylim=(len(order) - 0.5, -0.5))
        ax.set_yticks(range(len(order)), order)
    one_legend(fig)
    return figure(
        fig, f"Mean paired difference and 95% interval, over {count(shown.n.max())} patients."
    )


def tally(tests: pd.DataFrame, metrics: Sequence[str] = DECIDING) -> str:
    """How the verdicts fell, metric by metric."""
    parts = []
    for metric in metrics:
        counts = tests[tests.metric == metric].verdict.value_counts()
        found = [f"{counts[v]} {v}" for v in ("better", "worse", "undecided") if v in counts]
        found = list(counts.index) if counts.sum() == 1 else found
        parts.append(f"{name(metric)}: {', '.join(found) or 'not tested'}")
    return "; ".join(parts)
