"""Claims that one explanation beats another, as rows of the scorecard."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from monosem.report.names import name
from monosem.report.scorecard import claim
from monosem.stats import Key, paired_test

WORDS = {"stability": "Stability", "gini": "Gini over fields", "faithfulness": "Faithfulness"}


def measures(scores: pd.DataFrame) -> pd.DataFrame:
    """Each patient's metrics as a mean over seeds, with stability = −(ln RIS + ln ROS) / 2."""
    keys = ["task", "split", "method", "route", "patient"]
    each = scores.pivot(index=[*keys, "seed"], columns="metric", values="value")
    each["stability"] = -np.log(each[["ris", "ros"]].where(each > 0)).mean(axis=1, skipna=False)
    return each.groupby(keys).mean(skipna=False)


def best_of(validated: pd.DataFrame, measure: str, rivals: list[Key], task: str) -> list[Key]:
    """The rival with the highest mean, or none if the cohort lacks the task."""
    if task not in validated.index:
        return []
    means = validated.loc[task][measure].groupby(["method", "route"]).mean()
    return [means[rivals].fillna(-np.inf).idxmax()]


def paired_claim(
    tested: pd.DataFrame,
    measure: str,
    source: str,
    statement: str,
    first: Sequence[Key],
    second: Sequence[Key],
    task: str = "binary",
    split: str = "iid",
) -> pd.DataFrame:
    """That `first` is above `second`. Several explanations count as each patient's mean."""
    if (task, split) not in tested.index:
        return claim(source, statement, "Not tested: this run has no such task or split")
    own = tested.loc[task, split][measure]
    sides = (pd.concat([own[key] for key in keys], axis=1) for keys in (first, second))
    test = paired_test(*(side.mean(axis=1, skipna=False) for side in sides))
    words = f"{WORDS[measure]}: {_side(first)} minus {_side(second)}"
    interval = test["low"], test["high"]
    return claim(source, statement, words, test["difference"], interval, int(test["n"]))


def _side(keys: Sequence[Key]) -> str:
    method, route = keys[0]
    return f"{name(method) if len(keys) == 1 else 'their mean'} ({name(route)})"
