"""The metrics of explanations, as figures and tables."""

from collections.abc import Sequence

import pandas as pd
import seaborn as sns

from monosem.cohorts.disclosure import (
    count,
    publishable,
)
from monosem.report.figures import figure, log_axis, one_legend, palette, panels
from monosem.report.names import in_method_order, name, named
from monosem.report.page import TOO_FEW, Html, say, tabs
from monosem.report.tables import number, table, wide
from monosem.stats import LOGGED, LOWER_IS_BETTER, patient_means

DECIDING = ("gini", "ris", "ros", "faithfulness")
ROUTES = ("position", "pullback", "sae", "input")


def direction(metric: str) -> str:
    """A metric's name, and which way is better."""
    return f"{name(metric)} ({'lower' if metric in LOWER_IS_BETTER else 'higher'} is better)"


def box_plots(scores: pd.DataFrame, metrics: Sequence[str] = DECIDING, against: str = "") -> Html:
    """Each metric's spread over the patients of one task and split.

    The median of the method `against` is drawn as a line: nearer to it is then better.
    """
    scores = in_method_order(patient_means(scores[scores.metric.isin(metrics)]))
    people = scores.patient.nunique()
    scores = scores.assign(n=scores.groupby(["method", "route", "metric"]).value.transform("count"))
    shown = named(publishable(scores)).dropna(subset="value")
    if shown.empty:
        return TOO_FEW
    routes = [name(route) for route in ROUTES if route in set(scores.route)]
    order = list(shown.method.unique())
    fig, axes = panels(len(metrics), 4, height=0.8 + 0.3 * len(order), sharey=True)
    look = {"order": order, "hue_order": routes, "palette": palette(routes), "linewidth": 0.7}
    for ax, metric in zip(axes, metrics, strict=True):
        part = shown[shown.metric == name(metric)]
        part = part[part.value > 0] if metric in LOGGED else part
        if not part.empty:
            spread = {"whis": (10, 90), "showfliers": False}
            sns.boxplot(part, x="value", y="method", hue="route", ax=ax, **look, **spread)
            if metric in LOGGED:
                log_axis(ax, "x")
        if against:
            ax.axvline(part.value[part.method == name(against)].median(), color="k", linewidth=0.8)
        label = name(metric) if against else direction(metric).replace(" (", "\n(")
        ax.set(xlabel=label, ylabel=None)
    one_legend(fig)
    caption = f"Median, quartiles and 10th to 90th percentiles over {count(people)} test patients."
    sizes = scores.groupby("method", sort=False).patient.nunique()
    for method, n in sizes[sizes < people].items():
        caption += f" {name(method)} explains {count(n)} of them."
    if set(metrics) & set(LOGGED):
        caption += " A perfectly stable explanation, such as the constant, is off the log axes."
    if undefined := int(scores.value.isna().sum()):
        caption += f" Undefined values left out: {count(undefined)}."
    return figure(fig, caption)


def box_plots_by_split(scores: pd.DataFrame) -> Html:
    """A tab of box plots for each task and split."""
    parts = scores.groupby(["task", "split"], sort=False)
    return tabs({name(*where): box_plots(part) for where, part in parts})


def paper_table(summary: pd.DataFrame, task: str, split: str) -> Html:
    """One of the paper's Tables 2–5: methods against class and route, a tab for each metric."""
    own = summary[(summary.task == task) & (summary.split == split)]
    if own.empty:
        return say(
            f"This cohort has no such table ({name(task, split)}). The first chapter says why."
        )
    sizes = (own.n + own.undefined).groupby(own["class"], sort=False).max()
    people = "; ".join(f"{label}: {count(n)}" for label, n in sizes.items())
    fewer = own[own.n + own.undefined < own["class"].map(sizes)]
    for method, part in fewer.groupby("method"):
        people += f". {name(method)}: {count((part.n + part.undefined).max())} a class"
    own = own.assign(route=own.route.replace("input", "position"))  # neither uses the SAE
    columns = [(c, name(r)) for c in sizes.index for r in ROUTES if r in set(own.route)]
    visible = publishable(own).index.union(own.index[own.n == 0])
    cells = [_cell(row) if row.Index in visible else "hidden" for row in own.itertuples()]
    own, panels = in_method_order(own.assign(cell=cells)), {}
    for metric in (*DECIDING, "token_gini"):
        spread = wide(own[own.metric == metric], ["method"], ["class", "route"], "cell")
        caption = f"{direction(metric)}: mean ± SD (median). Test patients: {people}."
        panels[name(metric)] = table(spread.reindex(columns=columns, fill_value="–"), caption)
    return tabs(panels)


def _cell(row: pd.Series) -> str:
    if not row.n:
        return "undefined"
    gaps = f"; {count(row.undefined)} undefined" if row.undefined else ""
    return f"{number(row.mean)} ±\u00a0{number(row.sd)} ({number(row.median)}{gaps})"
