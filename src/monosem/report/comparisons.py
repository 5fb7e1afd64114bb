"""Paired tests, as tables, figures and sentences."""

import pandas as pd

from monosem.cohorts.disclosure import count, publishable
from monosem.report.figures import figure, one_legend, palette, panels
from monosem.report.names import in_method_order, name, named
from monosem.report.page import TOO_FEW, Html, by_split, tabs
from monosem.report.scores import direction
from monosem.report.tables import counted, interval, p_value, table, undefined
from monosem.stats import Metric, Metrics, deciding


def tests_table(tests: pd.DataFrame, metrics: Metrics) -> Html:
    """A family's tests, with a tab for each task and split, and within it for each metric."""
    keys = ["method", *(key for key in ("class", "route") if len(set(tests.get(key, ()))) > 1)]
    if tests.method.nunique() == 1 and tests.against.nunique() > 1:  # one method against many
        keys = ["against", "against_route"]
    caption = (
        "d is Cohen's, and r the rank-biserial correlation. "
        f"q is adjusted over this family's {tests.p_wilcoxon.count()} tests."
    )

    def of_metric(part: pd.DataFrame, key: str, metric: Metric) -> Html:
        shown = named(publishable(in_method_order(part[part.metric == key])))
        frame = shown[[*keys, "verdict"]].rename(columns={"against_route": "route"})
        frame["difference [95% CI]"] = list(map(interval, shown.difference, shown.low, shown.high))
        frame[["d", "r", "t"]] = shown[["d", "r", "t"]]
        frame["q\u00a0(t)"] = shown.q_t.map(p_value)
        frame["W"] = shown.w.map("{:g}".format).mask(shown.w.isna(), "undefined")
        frame["q\u00a0(W)"] = shown.q_wilcoxon.map(p_value)
        frame["n"] = [counted(row.n) + undefined(row.undefined) for row in shown.itertuples()]
        logs = " of natural logs" * metric.logged
        return table(frame, f"{direction(key, metric)}. Paired differences{logs}. {caption}")

    def by_metric(part: pd.DataFrame) -> Html:
        return tabs({name(key): of_metric(part, key, m) for key, m in deciding(metrics).items()})

    return by_split(tests, by_metric) if "task" in tests else by_metric(tests)


def effects(tests: pd.DataFrame, metrics: Metrics, whom: str = "patients") -> Html:
    """The mean paired differences of one task and split, with their intervals."""
    shown, metrics = named(in_method_order(publishable(tests))), deciding(metrics)
    if shown.empty:
        return TOO_FEW
    order, colours = list(shown.method.unique()), palette(shown.route)
    fig, axes = panels(len(metrics), 4, height=0.9 + 0.28 * len(order), sharey=True)
    for ax, (key, metric) in zip(axes, metrics.items(), strict=True):
        ax.axvline(0, color="black", linewidth=0.8)
        for i, (route, colour) in enumerate(colours.items()):
            part = shown[(shown.metric == name(key)) & (shown.route == route)]
            y = part.method.map(order.index).astype(float) + 0.5 * ((i + 0.5) / len(colours) - 0.5)
            ax.hlines(y, part.low, part.high, color=colour)
            ax.plot(part.difference, y, "o", color=colour, markersize=4, label=route)
        label = "Δ " + "ln " * metric.logged + direction(key, metric, "\n")
        ax.set(xlabel=label, ylim=(len(order) - 0.5, -0.5))
        ax.set_yticks(range(len(order)), order)
        ax.locator_params("x", nbins=4)
    one_legend(fig)
    return figure(
        fig, f"Mean paired difference and 95% interval, over {count(shown.n.max())} {whom}."
    )


def tally(tests: pd.DataFrame, metrics: Metrics) -> str:
    """How the verdicts fell, metric by metric."""
    parts = []
    for metric in deciding(metrics):
        counts = tests[tests.metric == metric].verdict.value_counts()
        found = [f"{counts[v]} {v}" for v in ("better", "worse", "undecided") if v in counts]
        found = list(counts.index) if counts.sum() == 1 else found
        parts.append(f"{name(metric)}: {', '.join(found) or 'not tested'}")
    return "; ".join(parts)
