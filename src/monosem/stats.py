"""Paired tests, false discovery rates and effect sizes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import scipy  # which imports its statistics only when they are used

Key = tuple[str, str]  # method and route
ALPHA = 0.05
RESOLUTION = 1e-6  # of the values' size; float32 cannot tell smaller differences from round-off
STATISTICS = ["difference", "low", "high", "t", "p_t", "w", "p_wilcoxon", "d", "r"]


@dataclass(frozen=True)
class Metric:
    """A way to judge explanations, with what its tables and tests need to know of it."""

    score: Any = None  # None for a metric whose values are computed elsewhere
    better: Literal["higher", "lower"] = "higher"
    logged: bool = False  # a ratio with a long tail, which is drawn and tested on logs
    decides: bool = True  # False keeps it out of the tests

    @property
    def sign(self) -> int:
        """What a value is multiplied by, for higher to be better."""
        return 1 if self.better == "higher" else -1

    def __call__(self, *given: Any) -> Any:
        return self.score(*given)


Metrics = Mapping[str, Metric]


def deciding(metrics: Metrics) -> dict[str, Metric]:
    """The metrics that are drawn and tested."""
    return {name: metric for name, metric in metrics.items() if metric.decides}


def paired_test(a: pd.Series, b: pd.Series) -> dict[str, float]:
    """a − b over the patients in both, matched by id: mean, 95% interval, tests and effects."""
    pairs = pd.concat([a, b], axis=1, join="inner").astype(float)
    defined = pairs[np.isfinite(pairs).all(axis=1)].to_numpy()
    counts = {"n": len(defined), "undefined": len(pairs) - len(defined)}
    result = dict.fromkeys(STATISTICS, np.nan) | counts
    if len(defined) < 2:
        return result
    d = defined[:, 0] - defined[:, 1]
    steps = np.round(d / (RESOLUTION * np.abs(defined).max() or 1))
    if not steps.any():
        return result | dict.fromkeys(STATISTICS, 0.0) | {"p_t": 1.0, "p_wilcoxon": 1.0}
    moved = steps[steps != 0]
    ranks, signed = scipy.stats.rankdata(np.abs(moved)), _wilcoxon(moved)
    result |= {"difference": d.mean(), "w": signed[0], "p_wilcoxon": signed[1]}
    result["r"] = (np.sign(moved) * ranks).sum() / ranks.sum()
    if np.ptp(steps) > 1:  # with no spread, t and d are undefined
        t = scipy.stats.ttest_1samp(d, 0)
        result["low"], result["high"] = t.confidence_interval(1 - ALPHA)
        result |= {"t": t.statistic, "p_t": t.pvalue, "d": d.mean() / d.std(ddof=1)}
    return result


def _wilcoxon(differences: np.ndarray) -> tuple[float, float]:
    if len(differences) == 1:
        return 0.0, 1.0
    test = scipy.stats.wilcoxon(differences)
    return test.statistic, test.pvalue


def benjamini_hochberg(p: pd.Series) -> pd.Series:
    """q-values over the tests that are defined."""
    defined = p.dropna().astype(float)
    return pd.Series(scipy.stats.false_discovery_control(defined), defined.index).reindex(p.index)


def patient_means(scores: pd.DataFrame) -> pd.DataFrame:
    """One value a patient, over seeds. It is undefined if it is so for any seed."""
    keys = [column for column in scores if column not in ("seed", "value")]
    return scores.groupby(keys, sort=False).value.mean(skipna=False).reset_index()


def summarise(scores: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Mean, SD and median over patients, with how many values were defined and undefined."""
    grouped = patient_means(scores).groupby(list(by), sort=False).value
    table = grouped.agg(mean="mean", sd="std", median="median", n="count")
    return table.assign(undefined=grouped.size() - table.n).reset_index()


def compare(
    scores: pd.DataFrame,
    pairs: Iterable[tuple[Key, Key]],
    metrics: Metrics,
    by: Sequence[str] = ("task", "split"),
) -> pd.DataFrame:
    """One family of paired tests: each pair, for each deciding metric, in each group of `by`.

    The first of a pair is `better` or `worse` when both tests have q < 0.05 and agree in sign.
    """
    scores = scores[scores.metric.isin(deciding(metrics))]
    logged = scores.metric.isin([name for name, metric in metrics.items() if metric.logged])
    logs = np.log(scores.value.where(scores.value > 0))
    scores = patient_means(scores.assign(value=scores.value.mask(logged, logs)))
    pairs, groups, rows = list(pairs), [*by, "metric"], []
    for where, group in scores.groupby(groups, sort=False):
        values = dict(iter(group.set_index("patient").groupby(["method", "route"]).value))
        for first, second in pairs:
            if first in values and second in values:
                test = paired_test(values[first], values[second])
                rows.append((*where, *first, *second, *test.values()))
    names = ["method", "route", "against", "against_route"]
    tests = pd.DataFrame(rows, columns=[*groups, *names, *STATISTICS, "n", "undefined"])
    tests["q_t"] = benjamini_hochberg(tests.p_t)
    tests["q_wilcoxon"] = benjamini_hochberg(tests.p_wilcoxon)
    clear = (tests.q_t < ALPHA) & (tests.q_wilcoxon < ALPHA) & (tests.difference * tests.r > 0)
    gain = tests.difference * [metrics[metric].sign for metric in tests.metric]
    return tests.assign(verdict=np.select([~clear, gain > 0], ["undecided", "better"], "worse"))


def bootstrap_interval(
    statistic: Callable[[np.ndarray], float], classes: Sequence[int], seed: int, draws: int = 300
) -> tuple[float, float]:
    """A 95% percentile interval of a statistic of rows, resampled within each class."""
    generator, labels = np.random.default_rng(seed), np.asarray(classes)
    members = [np.flatnonzero(labels == c) for c in np.unique(labels)]
    resamples = ([generator.choice(rows, len(rows)) for rows in members] for _ in range(draws))
    values = [statistic(np.concatenate(rows)) for rows in resamples]
    low, high = np.quantile(values, [ALPHA / 2, 1 - ALPHA / 2])
    return float(low), float(high)


def as_chosen(scores: pd.DataFrame, choice: pd.DataFrame) -> pd.DataFrame:
    """The rows of the method and route that each trial chose, under the route `chosen`."""
    return scores.merge(choice[["seed", "task", "method", "route"]]).assign(route="chosen")
