import numpy as np
import pandas as pd
import pytest
from scipy import stats

from monosem.metrics.scores import METRICS
from monosem.stats import benjamini_hochberg, bootstrap_interval, compare, paired_test, summarise

DRAWS = np.random.default_rng(0)
IDS = [f"p{i}" for i in range(30)]
A, B = pd.Series(DRAWS.normal(0.6, 1, 30), IDS), pd.Series(DRAWS.normal(0, 1, 30), IDS)


def scores(metric, seed=0, **methods):
    keys = {"seed": seed, "task": "binary", "split": "iid", "route": "sae", "metric": metric}
    tables = [
        v.rename_axis("patient").reset_index(name="value").assign(method=m)
        for m, v in methods.items()
    ]
    return pd.concat(tables, ignore_index=True).assign(**keys)


def test_paired_tests_equal_scipys_whatever_the_row_order():
    found = paired_test(A, B.sample(frac=1, random_state=0))
    t, w = stats.ttest_rel(A, B), stats.wilcoxon(A, B)
    assert (found["t"], found["p_t"]) == pytest.approx((t.statistic, t.pvalue))
    assert (found["w"], found["p_wilcoxon"]) == pytest.approx((w.statistic, w.pvalue))
    assert (found["low"], found["high"]) == pytest.approx(tuple(t.confidence_interval()))
    assert found["d"] == pytest.approx(t.statistic / 30**0.5)
    assert found["r"] == pytest.approx(1 - 2 * w.statistic / (30 * 31 / 2))


@pytest.mark.parametrize("round_off", [0, 1e-8])
def test_differences_of_round_off_are_no_difference(round_off):
    found = paired_test(A + round_off, A)
    assert (found["p_t"], found["p_wilcoxon"], found["d"]) == (1, 1, 0)


def test_an_undefined_value_is_counted_and_not_averaged_away():
    gap = A.mask(A.index == "p3")
    assert (paired_test(gap, B)["n"], paired_test(gap, B)["undefined"]) == (29, 1)
    two_seeds = pd.concat([scores("gini", 0, a=gap), scores("gini", 1, a=A + 2)])
    row = summarise(two_seeds, ["method"]).iloc[0]
    assert (row.n, row.undefined, row["mean"]) == (29, 1, pytest.approx(gap.mean() + 1))


def test_q_values_match_a_case_worked_by_hand():
    q = benjamini_hochberg(pd.Series([0.01, np.nan, 0.04, 0.03, 0.5]))
    np.testing.assert_allclose(q, [0.04, np.nan, 0.16 / 3, 0.16 / 3, 0.5])


def test_verdicts_follow_each_metrics_direction_and_stability_is_tested_on_logs():
    values = {"new": np.exp(A + 2), "old": np.exp(B), "same": np.exp(B)}
    table = pd.concat([scores("gini", **values), scores("ris", **values)], ignore_index=True)
    tests = compare(
        table, [(("new", "sae"), ("old", "sae")), (("same", "sae"), ("old", "sae"))], METRICS
    )
    assert tests.verdict.tolist() == ["better", "undecided", "worse", "undecided"]
    assert tests.difference[2] == pytest.approx((A + 2 - B).mean())


def test_the_bootstrap_interval_of_a_mean_is_near_the_normal_one():
    values = np.random.default_rng(1).normal(0, 1, 400)
    low, high = bootstrap_interval(lambda rows: values[rows].mean(), np.arange(400) % 2, 0, 2000)
    assert (low, high) == pytest.approx(values.mean() + np.array([-1, 1]) * 1.96 / 20, abs=0.015)
