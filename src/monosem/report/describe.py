"""Age, sex and the other fields, compared between groups of people (B.1)."""

import re

import numpy as np
import pandas as pd
from scipy import stats

from monosem.cohorts.study import Cohort
from monosem.cohorts.text import UNKNOWN
from monosem.report.page import Html, say
from monosem.report.tables import large_enough, number, p_value, table
from monosem.stats import benjamini_hochberg

_ROLES = {"age": ("age", "number"), "sex": ("sex|gender", "category")}
_RESAMPLES = 9_999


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


def field_tests(first: pd.DataFrame, second: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Welch's t for each shared number and Fisher's exact test for each category: one family."""
    rows = []
    for field in first.columns.intersection(second.columns):
        a, b = first[field].dropna(), second[field].dropna()
        levels = pd.concat([a, b]).nunique()
        if min(len(a), len(b)) < 2 or levels < 2:
            continue
        row = {"field": field, "n": min(len(a), len(b))}
        if pd.api.types.is_float_dtype(a) and levels > 2:  # the mean of a tick box is a count
            sides = (a.mean(), a.std(), len(a)), (b.mean(), b.std(), len(b))
            test = stats.ttest_ind_from_stats(*sides[0], *sides[1], equal_var=False)
            spread = np.sqrt((a.var() + b.var()) / 2)
            effect = (b.mean() - a.mean()) / spread if spread else np.nan
            row |= {"mean_1": a.mean(), "sd_1": a.std(), "mean_2": b.mean(), "sd_2": b.std()}
            rows.append(row | {"test": "t", "effect": effect, "p": test.pvalue})
        else:
            counts = pd.concat([a.value_counts(), b.value_counts()], axis=1).fillna(0).astype(int)
            sampled = stats.MonteCarloMethod(_RESAMPLES, rng=np.random.default_rng(seed))
            p = stats.fisher_exact(counts, method=sampled if len(counts) > 2 else None).pvalue
            effect = stats.contingency.association(counts.to_numpy())
            rows.append(row | {"test": "Fisher", "effect": effect, "p": p})
    columns = ["field", "test", "n", "mean_1", "sd_1", "mean_2", "sd_2", "effect", "p"]
    tests = pd.DataFrame(rows, columns=columns)
    return tests.assign(q=benjamini_hochberg(tests.p))


def _mean(value: float) -> str:
    """Three figures would give every class the same year of birth."""
    return f"{value:,.0f}" if 1000 <= value < 10_000 else number(value)


def field_table(
    tests: pd.DataFrame, cohort: Cohort, sides: tuple[str, ...], restricted: bool
) -> Html:
    """The tests, with each side's mean ± SD."""
    if tests.empty:
        return say("The two groups have no field that can be compared.")
    shown, wording = large_enough(tests, restricted), {f.name: f.wording for f in cohort.fields}
    cells = [shown.field, shown.field.map(wording).fillna(shown.field)]
    for side in (1, 2):
        pairs = zip(shown[f"mean_{side}"], shown[f"sd_{side}"], strict=True)
        spelt = ["" if pd.isna(m) else f"{_mean(m)}\u00a0±\u00a0{number(sd)}" for m, sd in pairs]
        cells.append(pd.Series(spelt, shown.index))
    cells += [shown.test, shown.effect, shown.p.map(p_value), shown.q.map(p_value)]
    headers = ["field", "wording", *sides, "test", "effect", "p", "q"]
    caption = (
        "The effect is Cohen's d for a number (second group minus first), and Cramér's V for a "
        f"category. With more than two categories, p comes from {_RESAMPLES:,} random "
        f"tables, so it is never under 0.0001. q is adjusted over these {len(tests)} tests."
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
