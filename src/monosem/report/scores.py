"""Explanations' metrics, paired tests, costs and training curves, as figures and tables."""

import math
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns

from monosem.cohorts.disclosure import RULE, count, publishable
from monosem.report.figures import curves, figure, log_axis, one_legend, palette, panels
from monosem.report.names import in_method_order, name, named
from monosem.report.page import TOO_FEW, Html, by_split, say, tabs
from monosem.report.tables import (
    Numbers,
    counted,
    interval,
    number,
    numbers,
    p_value,
    table,
    undefined,
    wide,
)
from monosem.stats import Metric, Metrics, deciding, patient_means

ROUTES = ("position", "pullback", "sae", "input")
MARKERS = {"position": "o", "sae": "^", "input": "s"}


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
        caption += f" Undefined values left out: {'some' if RULE.holds else lacking}."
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


def tests_table(tests: pd.DataFrame, metrics: Metrics) -> Html:
    """A family's tests, with a tab for each task and split, and within it for each metric."""
    keys = ["method", *(key for key in ("class", "route") if len(set(tests.get(key, ()))) > 1)]
    if tests.method.nunique() == 1 and tests.against.nunique() > 1:  # one method against many
        keys = ["against", "against_route"]
    caption = (
        "d is Cohen's. " * (not RULE.holds) + "r is the rank-biserial correlation. "
        f"q is adjusted over this family's {tests.p_wilcoxon.count()} tests."
    )

    def of_metric(part: pd.DataFrame, key: str, metric: Metric) -> Html:
        shown = named(publishable(in_method_order(part[part.metric == key])))
        frame = shown[[*keys, "verdict"]].rename(columns={"against_route": "route"})
        frame["difference [95% CI]"] = list(map(interval, shown.difference, shown.low, shown.high))
        if RULE.holds:  # d, t, W and an exact q would each give n away
            frame["r"] = shown.r.round(1)
            frame["q\u00a0(t)"], frame["q\u00a0(W)"] = _level(shown.q_t), _level(shown.q_wilcoxon)
        else:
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


def _level(q: pd.Series) -> pd.Series:
    levels = pd.cut(q, [0, 0.01, 0.05, math.inf], False, ["< 0.01", "< 0.05", "≥ 0.05"])
    return levels.astype(object).fillna("undefined")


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


def dynamics(training: pd.DataFrame, hue: str) -> Html:
    """The loss and its terms over the steps, with a colour for each level of `hue`."""
    shown = publishable(training)
    if shown.empty:
        return TOO_FEW
    sizes = shown.groupby("part", sort=False).n.first()
    people = " and ".join(f"{count(n)} {part}" for part, n in sizes.items()).replace(
        "train", "training"
    )
    caption = (
        f"The loss and its terms, on {people} patients. Lower is better in every panel. The MSE is "
        "relative to that of the best explanation that is the same for everybody."
    )
    return figure(curves(shown, "step", hue, style="part", log_y=["similarity"]), caption)


def standings_table(standings: pd.DataFrame, used: str) -> Html:
    """The candidates' terms and ranks, marking the one chosen and the one that the book uses."""
    shown = publishable(standings)
    notes = [
        ", ".join(["chosen"] * row.chosen + ["used in the book"] * (row.candidate == used))
        for row in shown.itertuples()
    ]
    ranks = [number(rank) if rank > 0 else "not ranked" for rank in shown["rank"]]
    frame = shown.drop(columns=["rank", "chosen", "n"]).rename(columns=name)
    people = "" if shown.empty else f"{count(shown.n.iloc[0])} "
    caption = f"After the last step, on {people}validation patients. Lower is better throughout."
    return table(frame.assign(**{"mean rank": ranks, "note": notes}), caption)
