"""The metrics and the costs of explanations, as figures and tables."""

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns

from monosem.cohorts.disclosure import (
    count,
    publishable,
)
from monosem.report.figures import figure, log_axis, one_legend, palette, panels
from monosem.report.names import in_method_order, name, named
from monosem.report.page import TOO_FEW, Html, say, tabs
from monosem.report.tables import Numbers, numbers, table, undefined, wide
from monosem.stats import Metric, Metrics, deciding, patient_means

ROUTES = ("position", "pullback", "sae", "input")


def direction(key: str, metric: Metric, gap: str = " ") -> str:
    """A metric's name, and which way is better."""
    return f"{name(key)}{gap}({metric.better} is better)"


def box_plots(scores: pd.DataFrame, metrics: Metrics, against: str = "") -> Html:
    """Each metric's spread over the patients of one task and split.

    The median of the method `against` is drawn as a line: nearer to it is then better.
    """
    metrics = deciding(metrics)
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
    for ax, (key, metric) in zip(axes, metrics.items(), strict=True):
        part = shown[shown.metric == name(key)]
        part = part[part.value > 0] if metric.logged else part
        if not part.empty:
            spread = {"whis": (10, 90), "showfliers": False}
            sns.boxplot(part, x="value", y="method", hue="route", ax=ax, **look, **spread)
            if metric.logged:
                log_axis(ax, "x")
        if against:
            ax.axvline(part.value[part.method == name(against)].median(), color="k", linewidth=0.8)
        label = name(key) if against else direction(key, metric, "\n")
        ax.set(xlabel=label, ylabel=None)
    one_legend(fig)
    caption = f"Median, quartiles and 10th to 90th percentiles over {count(people)} test patients."
    sizes = scores.groupby("method", sort=False).patient.nunique()
    for method, n in sizes[sizes < people].items():
        caption += f" {name(method)} explains {count(n)} of them."
    if any(metric.logged for metric in metrics.values()):
        caption += " A perfectly stable explanation, such as the constant, is off the log axes."
    if lacking := int(scores.value.isna().sum()):
        caption += f" Undefined values left out: {count(lacking)}."
    return figure(fig, caption)


def paper_table(summary: pd.DataFrame, task: str, split: str, metrics: Metrics) -> Html:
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
    cells = [_summary(row) if row.Index in visible else "hidden" for row in own.itertuples()]
    own, panels = in_method_order(own.assign(cell=cells)), {}
    for key, metric in sorted(metrics.items(), key=lambda item: not item[1].decides):
        spread = wide(own[own.metric == key], ["method"], ["class", "route"], "cell")
        caption = f"{direction(key, metric)}: mean ± SD (median). Test patients: {people}."
        panels[name(key)] = table(spread.reindex(columns=columns, fill_value="–"), caption)
    return tabs(panels)


def _summary(row: pd.Series) -> str | Numbers:
    shown = numbers("{} ±\u00a0{} ({})", mean=row.mean, SD=row.sd, median=row.median)
    return shown + undefined(row.undefined) if row.n else "undefined"


MARKERS = {"position": "o", "sae": "^", "input": "s"}


def cost_figure(costs: pd.DataFrame) -> Html:
    """Faithfulness against `passes` a patient, and the total with the `training` passes."""
    costs = in_method_order(publishable(costs[costs.passes > 0])).dropna(subset="mean")
    if costs.empty:
        return say("No figure: the people are too few, or faithfulness is undefined.")
    fig, (each, total) = panels(2, height=4.2)
    colours, patients = palette(map(name, costs.method)), np.geomspace(1, 1e4)
    for (method, route), own in costs.groupby(["method", "route"], sort=False):
        look: dict[str, Any] = {"color": colours[name(method)], "label": name(method)}
        size = 11 if method == "feo" else 5  # the lookup table may lie on top of it
        each.plot(own.passes, own["mean"], marker=MARKERS[route], markersize=size, **look)
        if method in ("feo", "occlusion", "shapley"):
            total.plot(patients, own.training.max() + patients * own.passes.max(), **look)
    each.set(xlabel="passes a patient", ylabel="faithfulness")
    total.set(xlabel="patients explained", ylabel="passes in all, with training")
    for ax, which in [(each, "x"), (total, "x"), (total, "y")]:
        log_axis(ax, which)
    one_legend(fig)
    caption = (
        f"Left: mean faithfulness on the {count(costs.n.max())} test patients who have Shapley "
        "values. A triangle is with the SAE, and the line joins growing numbers of permutations. "
        "Right: FEO breaks even where the lines cross."
    )
    return figure(fig, caption)
