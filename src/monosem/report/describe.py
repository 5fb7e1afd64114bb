"""Age, sex and the other fields, compared between groups of people (B.1)."""

import re

import numpy as np
import pandas as pd
from scipy import stats

from monosem.cohorts.disclosure import (
    RULE,
)
from monosem.cohorts.study import Cohort
from monosem.cohorts.text import UNKNOWN
from monosem.report.page import Html, say
from monosem.report.tables import number, p_value, table
from monosem.stats import benjamini_hochberg

_ROLES = {"age": ("age", "number"), "sex": ("sex|gender", "category")}
_RESAMPLES = 9_999
_FEWEST_ROUNDED = 20  # people a side; with fewer, rounding to fives makes false findings


def measurements(cohort: Cohort) -> pd.DataFrame:
    """Numbers as floats and categories as words, with age and sex under those names. No text."""
    columns = {} if cohort.ages is None else {"age": cohort.ages[cohort.labels.index]}
    for field in [field for field in cohort.fields if field.kind != "text"]:
        values, label = cohort.values[field.name].replace(UNKNOWN, np.nan), field.name
        for role, (words, kind) in _ROLES.items():
            texts = (field.name, field.wording)
            named = any(re.search(rf"(^|\s)({words})(\W+years\W*)?$", t, re.I) for t in texts)
            if named and field.kind == kind and role not in columns:
                label = role
        columns[label] = values.astype(float) if field.kind == "number" else values
    return pd.DataFrame(columns, cohort.labels.index)


def field_tests(
    first: pd.DataFrame, second: pd.DataFrame, seed: int, by_rank: bool = False
) -> pd.DataFrame:
    """One family: Fisher's exact test for each shared category, and Welch's t for each number.

    `by_rank` is for stand-ins: it gives Mann and Whitney's test and quartiles for a number.
    """
    rows = []
    for field in first.columns.intersection(second.columns):
        a, b = first[field].dropna(), second[field].dropna()
        levels = pd.concat([a, b]).nunique()
        if min(len(a), len(b)) < 2 or levels < 2:
            continue
        row: dict[str, object] = {"field": field, "n": min(len(a), len(b))}
        measured = pd.api.types.is_float_dtype(a) and levels > 2  # a tick box's mean is a count
        if measured and by_rank:
            u, p = stats.mannwhitneyu(b, a)
            row |= {"summary_1": _quartiles(a), "summary_2": _quartiles(b)}
            rows.append(row | {"test": "rank", "effect": 2 * u / len(a) / len(b) - 1, "p": p})
        elif measured:
            sides = (a.mean(), a.std(), len(a)), (b.mean(), b.std(), len(b))
            test = stats.ttest_ind_from_stats(*sides[0], *sides[1], equal_var=False)
            spread = np.sqrt((a.var() + b.var()) / 2)
            effect = (b.mean() - a.mean()) / spread if spread else np.nan
            row |= {"mean_1": a.mean(), "sd_1": a.std(), "mean_2": b.mean(), "sd_2": b.std()}
            row |= {"summary_1": _mean_and_sd(a), "summary_2": _mean_and_sd(b)}
            rows.append(row | {"test": "t", "effect": effect, "p": test.pvalue})
        else:
            counts = pd.concat([a.value_counts(), b.value_counts()], axis=1).fillna(0).astype(int)
            sampled = stats.MonteCarloMethod(_RESAMPLES, rng=np.random.default_rng(seed))
            p = stats.fisher_exact(counts, method=sampled if len(counts) > 2 else None).pvalue
            effect = stats.contingency.association(counts.to_numpy())
            rows.append(row | {"test": "Fisher", "effect": effect, "p": p})
    columns = ["field", "test", "n", "mean_1", "sd_1", "mean_2", "sd_2", "effect", "p"]
    tests = pd.DataFrame(rows, columns=[*columns, "summary_1", "summary_2"])
    if by_rank:
        tests["p"] = tests.p.where(tests.n >= _FEWEST_ROUNDED)
    return tests.assign(q=benjamini_hochberg(tests.p))


def _figure(value: float) -> str:
    """Three figures would give every class the same year of birth."""
    return f"{value:,.0f}" if 1000 <= value < 10_000 else number(value)


def _mean_and_sd(values: pd.Series) -> str:
    return f"{_figure(values.mean())}\u00a0±\u00a0{number(values.std())}"


def _quartiles(values: pd.Series) -> str:
    return "{} [{},\u00a0{}]".format(*map(_figure, values.quantile([0.5, 0.25, 0.75])))


def field_table(tests: pd.DataFrame, cohort: Cohort, sides: tuple[str, ...]) -> Html:
    """The tests, with a summary of each side."""
    if tests.empty:
        return say("The two groups have no field that can be compared.")
    wording = {field.name: field.wording for field in cohort.fields}
    cells = [tests.field, tests.field.map(wording).fillna(tests.field)]
    cells += [tests.summary_1.fillna(""), tests.summary_2.fillna("")]
    cells += [tests.test, tests.effect, tests.p.map(p_value), tests.q.map(p_value)]
    headers = ["field", "wording", *sides, "test", "effect", "p", "q"]
    numbers = "Mean ± SD. The effect is Cohen's d"
    if RULE.holds:
        numbers = (
            "Median [quartiles]. All figures come from counts rounded to 5, so a group of under "
            f"{_FEWEST_ROUNDED} gets no p, and a field in which few people differ is left out. The "
            "effect is the rank-biserial correlation"
        )
    caption = (
        f"{numbers} for a number (second group minus first), and Cramér's V for a category. With "
        f"more than two categories, p comes from {_RESAMPLES:,} random tables, so it is never "
        f"under 0.0001. q is adjusted over these {tests.p.count()} tests."
    )
    return table(pd.concat(cells, axis=1).set_axis(headers, axis=1), caption)


def demographics(cohort: Cohort) -> pd.DataFrame:
    """People by class in five-year bands of age, and by sex, with their share of the class."""
    people, tables = measurements(cohort), []
    if "age" in people and pd.api.types.is_float_dtype(people["age"]):
        people["age"] = people["age"] // 5 * 5
    for role in people.columns.intersection(list(_ROLES)):
        counts = people.groupby(
            [cohort.labels.rename("class"), people[role].rename("level")]
        ).size()
        share = counts / counts.groupby("class").transform("sum")
        tables.append(pd.DataFrame({"n": counts, "share": share}).reset_index().assign(field=role))
    none = pd.DataFrame(columns=["class", "level", "n", "share", "field"]).astype({"n": int})
    return pd.concat(tables or [none], ignore_index=True)
