"""The metrics of explanations, and the tests on them, as figures and tables."""

import pandas as pd
import seaborn as sns

from monosem.report.figures import figure, log_axis, one_legend, palette, panels
from monosem.report.names import in_method_order, name, named
from monosem.report.page import Html, say, tabs
from monosem.report.tables import count, large_enough, number, p_value, table, wide
from monosem.stats import LOGGED, patient_means

DECIDING = ("gini", "ris", "ros", "faithfulness")
ROUTES = ("position", "pullback", "sae", "input")


def direction(metric: str) -> str:
    """A metric's name, and which way is better."""
    return f"{name(metric)} ({'lower' if metric in LOGGED else 'higher'} is better)"


def box_plots(scores: pd.DataFrame, restricted: bool) -> Html:
    """Each metric's spread over the patients of one task and split."""
    scores = in_method_order(patient_means(scores))
    people = scores.patient.nunique()
    scores = scores.assign(n=scores.groupby(["method", "route", "metric"]).value.transform("count"))
    shown = named(large_enough(scores, restricted)).dropna(subset="value")
    if shown.empty:
        return say("Too few people to show.")
    routes = [name(route) for route in ROUTES if route in set(scores.route)]
    order = list(shown.method.unique())
    fig, axes = panels(len(DECIDING), 4, height=0.8 + 0.34 * len(order), sharey=True)
    look = {"order": order, "hue_order": routes, "palette": palette(routes), "linewidth": 0.7}
    for ax, metric in zip(axes, DECIDING, strict=True):
        part = shown[shown.metric == name(metric)]
        part = part[part.value > 0] if metric in LOGGED else part
        if not part.empty:
            spread = {"whis": (10, 90), "showfliers": False}
            sns.boxplot(part, x="value", y="method", hue="route", ax=ax, **look, **spread)
            if metric in LOGGED:
                log_axis(ax, "x")
        ax.set(xlabel=direction(metric).replace(" (", "\n("), ylabel=None)
    one_legend(fig)
    caption = (
        f"Median, quartiles and 10th to 90th percentiles over {people} test patients. A perfectly "
        "stable explanation, such as the constant, has no place on the logarithmic axes."
    )
    if undefined := int(scores[scores.metric.isin(DECIDING)].value.isna().sum()):
        caption += f" Undefined values left out: {count(undefined, restricted)}."
    return figure(fig, caption)


def box_plots_by_split(scores: pd.DataFrame, restricted: bool) -> Html:
    """A tab of box plots for each task and split."""
    parts = scores.groupby(["task", "split"], sort=False)
    return tabs({name(*where): box_plots(part, restricted) for where, part in parts})


def paper_table(summary: pd.DataFrame, task: str, split: str, restricted: bool) -> Html:
    """One of the paper's Tables 2–5: methods against class and route, a tab for each metric."""
    own = summary[(summary.task == task) & (summary.split == split)]
    if own.empty:
        return say(
            f"This cohort has no such table ({name(task, split)}). The first chapter says why."
        )
    sizes = (own.n + own.undefined).groupby(own["class"], sort=False).max()
    people = "; ".join(f"{label}: {count(n, restricted)}" for label, n in sizes.items())
    own = own.assign(route=own.route.replace("input", "position"))  # neither uses the SAE
    columns = [(c, name(r)) for c in sizes.index for r in ROUTES if r in set(own.route)]
    visible = large_enough(own, restricted).index
    cells = [
        _cell(row, restricted) if row.Index in visible else "hidden" for row in own.itertuples()
    ]
    own, panels = in_method_order(own.assign(cell=cells)), {}
    for metric in (*DECIDING, "token_gini"):
        spread = wide(own[own.metric == metric], ["method"], ["class", "route"], "cell")
        caption = f"{direction(metric)}: mean ± SD (median). Test patients: {people}."
        panels[name(metric)] = table(spread.reindex(columns=columns, fill_value="–"), caption)
    return tabs(panels)


def _cell(row: pd.Series, restricted: bool) -> str:
    gaps = f"; {count(row.undefined, restricted)} undefined" if row.undefined else ""
    return f"{number(row.mean)} ±\u00a0{number(row.sd)} ({number(row.median)}{gaps})"


def tests_table(tests: pd.DataFrame, restricted: bool) -> Html:
    """A family's tests, with a tab for each task and split."""
    panels = {}
    for where, part in tests.groupby(["task", "split"], sort=False):
        part = large_enough(in_method_order(part), restricted)
        shown = named(
            part.sort_values("metric", key=lambda m: m.map(DECIDING.index), kind="stable")
        )
        keys = ["metric", "class", "method", "route", "against", "against_route"]
        frame = shown[[key for key in keys if key in shown and tests[key].nunique() > 1]].copy()
        frame["verdict"] = shown.verdict
        frame["difference [95% CI]"] = [
            f"{number(row.difference)} [{number(row.low)},\u00a0{number(row.high)}]"
            for row in shown.itertuples()
        ]
        frame[["d", "r", "t"]] = shown[["d", "r", "t"]]
        frame["q (t)"], frame["W"] = shown.q_t.map(p_value), shown.w.map("{:g}".format)
        frame["q (W)"] = shown.q_wilcoxon.map(p_value)
        frame["n"] = [
            f"{n} (+{count(lost, restricted)} undefined)" if lost else n
            for n, lost in zip(shown.n, shown.undefined, strict=True)
        ]
        caption = (
            "Paired differences; for RIS and ROS, of natural logs. d is Cohen's, r the "
            f"rank-biserial. q is adjusted over this family's {tests.p_wilcoxon.count()} tests."
        )
        panels[name(*where)] = table(frame.rename(columns=lambda c: c.replace("_", " ")), caption)
    return tabs(panels)


def effects(tests: pd.DataFrame, hue: str, restricted: bool) -> Html:
    """The mean paired differences of one task and split, with their intervals."""
    shown = named(in_method_order(large_enough(tests, restricted)))
    if shown.empty:
        return say("Too few people to show.")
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
    return figure(fig, f"Mean paired difference and 95% interval, over {shown.n.max()} patients.")


def tally(tests: pd.DataFrame) -> str:
    """How the verdicts fell, metric by metric."""
    parts = []
    for metric in DECIDING:
        counts = tests[tests.metric == metric].verdict.value_counts()
        found = [f"{counts[v]} {v}" for v in ("better", "worse", "undecided") if v in counts]
        parts.append(f"{name(metric)}: {', '.join(found) or 'not tested'}")
    return "; ".join(parts)


def stability_claim(tests: pd.DataFrame) -> str:
    """What a family's RIS and ROS tests say of the claim that its first side is more stable."""
    verdicts = set(tests[tests.metric.isin(LOGGED)].verdict) - {"undecided"}
    if len(verdicts) == 2:
        return "holds for some methods and fails for others"
    return {"better": "is supported", "worse": "is contradicted"}.get(
        "".join(verdicts), "is undecided"
    )
