"""The image chapters' tables, figures and sentences."""

import pandas as pd
from scipy import stats

from monosem.cohorts.disclosure import (
    count,
    enough,
    publishable,
)
from monosem.cohorts.images import ImageSet
from monosem.cohorts.study import SMALLEST_COUNT
from monosem.metrics.patch_scores import METRICS
from monosem.report.figures import figure, panels
from monosem.report.page import Html, say, tabs
from monosem.report.tables import interval, p_value, table
from monosem.stats import ALPHA, LOWER_IS_BETTER, compare

WORDS = {
    "transmm": "TransMM",
    "gated_paper": "Gate, the paper's settings",
    "gated": "Gate, tuned",
    "direct": "Direct",
    "activation": "Activation only",
    "gradient": "Gradient only",
    "shuffled": "Shuffled decoder",
    "fullgrad": "FullGrad+",
    "libra": "TransMM on Libra's pass",
    "libra_gated": "Gate with Libra",
    "random": "Random control",
    "saco": "SaCo",
    "correlation": "Faithfulness correlation",
    "pixel_flipping": "Pixel flipping",
    "median_mad": "median and MAD",
    "z_score": "z-score",
    "min_max": "min–max",
    "base": "α",
    "second_base": "β",
    "biases": "with biases",
    "layer": "block",
    "layers": "blocks",
    "l1": "L1",
    "l0": "L0",
    "learning_rate": "learning rate",
    "explained_variance": "explained variance",
    "dead_share": "dead share",
}
FEW = 30  # test images, under which a run is called an illustration
TOO_FEW = say(f"Not shown: the images are restricted, and fewer than {SMALLEST_COUNT} count here.")


def word(key: object) -> object:
    """A key as a page spells it."""
    if isinstance(key, bool):
        return "yes" if key else "no"
    return WORDS.get(key, key) if isinstance(key, str) else key


def heading(metric: str) -> str:
    """A metric, with an arrow towards better."""
    return f"{word(metric)} {'↓' if metric in LOWER_IS_BETTER else '↑'}"


def provenance(images: ImageSet, tested: int) -> str:
    """Which images a result is of, and whether they are too few to rank anything."""
    what = f"your own images (layout: {images.layout})"
    if images.layout == "samples":
        what = "the sample photographs of scikit-image and scikit-learn"
    few = " So few images only illustrate the method." * (tested < FEW)
    return f"This run uses {what}, with {count(tested)} for testing.{few}"


def sae_table(quality: pd.DataFrame, caption: str) -> Html:
    """SAEs with their settings and quality."""
    shown = quality.assign(
        **{key: quality[key].map("{:g}".format) for key in ("l1", "learning_rate")}
    )
    return table(shown.rename(columns=word), caption)


def summary(scores: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Each metric's mean over images with its 95% t interval, and how many were undefined."""
    grouped = scores.groupby([*by, "metric"], sort=False).value
    found = grouped.agg(mean="mean", sem="sem", n="count")
    half = found.pop("sem") * stats.t.isf(ALPHA / 2, found.n - 1)
    bounds = {"low": found["mean"] - half, "high": found["mean"] + half}
    return found.assign(**bounds, undefined=grouped.size() - found.n).reset_index()


def _interval(middle: float, row: pd.Series) -> str:
    if not enough(row.n):
        return "hidden"
    text = interval(middle, row.low, row.high)
    return text + f" ({count(row.undefined)} undefined)" * bool(row.undefined)


def means_table(scores: pd.DataFrame, by: list[str], caption: str) -> Html:
    """A row for each level of `by`, and a column for each metric."""
    if not enough(n := scores.image.nunique()):
        return TOO_FEW
    rows: dict[tuple[object, ...], dict[object, object]] = {}
    for _, row in summary(scores, by).iterrows():
        keys = {word(k): f"{v:g}" if isinstance(v := word(row[k]), float) else v for k in by}
        cells = rows.setdefault(tuple(keys.values()), keys)
        cells[heading(row.metric)] = _interval(row["mean"], row)
    shown = pd.DataFrame(rows.values())
    return table(shown, f"{caption} Mean and 95% interval over {count(n)} images.")


def paired_tests(scores: pd.DataFrame, pairs: list[tuple[str, str]]) -> pd.DataFrame:
    """One family of the statistics chapter's tests, paired by image."""
    as_patients = scores.rename(columns={"image": "patient"}).assign(route="")
    tests = compare(as_patients, [((a, ""), (b, "")) for a, b in pairs], by=[])
    return tests.drop(columns=["route", "against_route"])


def differences(tests: pd.DataFrame) -> Html:
    """A family's mean differences as a figure, and its tests with a tab for each metric."""
    n = (tests.n + tests.undefined).max()
    tests = publishable(tests)
    if tests.empty:
        return TOO_FEW
    tests = tests.assign(pair=tests.method.map(word) + " − " + tests.against.map(word))
    order, tables = list(tests.pair.unique()), {}
    fig, axes = panels(len(METRICS), height=0.5 + 0.28 * len(order), sharey=True)
    for ax, metric in zip(axes, METRICS, strict=True):
        part = tests[tests.metric == metric]
        ax.axvline(0, color="black", linewidth=0.8)
        ax.hlines(part.pair.map(order.index), part.low, part.high)
        ax.plot(part.difference, part.pair.map(order.index), "o", markersize=4)
        ax.set(xlabel=f"Δ {heading(metric)}", ylim=(len(order) - 0.5, -0.5))
        ax.set_yticks(range(len(order)), order)
        ax.locator_params("x", nbins=4)
        shown = part[["pair", "verdict"]].copy()
        shown["difference [95% CI]"] = [_interval(r.difference, r) for _, r in part.iterrows()]
        shown[["d", "r"]] = part[["d", "r"]]
        shown["q\u00a0(t)"], shown["q\u00a0(W)"] = (
            part.q_t.map(p_value),
            part.q_wilcoxon.map(p_value),
        )
        caption = f"{heading(metric)}. q is adjusted over {tests.p_wilcoxon.count()} tests."
        tables[str(word(metric))] = table(shown, caption) if len(part) else TOO_FEW
    return figure(fig, f"Mean paired difference and 95% interval, over {count(n)} images.") + tabs(
        tables
    )


def _listed(metrics: pd.Series) -> str:
    words = [str(word(m)) if m == "saco" else str(word(m)).lower() for m in metrics]
    return "all three metrics" if len(words) == len(METRICS) else " and ".join(words)


def verdicts(tests: pd.DataFrame, method: str, against: str) -> str:
    """How one pair's tests fell, in words."""
    pair = tests[(tests.method == method) & (tests.against == against)]
    found = pair.groupby("verdict").metric.agg(_listed)
    return "; ".join(f"{v} on {found[v]}" for v in ("better", "worse", "undecided") if v in found)


def wins(tests: pd.DataFrame, method: str) -> list[str]:
    """The metrics on which a method is better than everything that it was tested against."""
    own = tests[tests.method == method]
    return [m for m in METRICS if set(own[own.metric == m].verdict) == {"better"}]
