"""Who is in a study, how they got there, and how their groups differ (B.1)."""

import re
from html import escape

import numpy as np
import pandas as pd
import seaborn as sns
from scipy import stats

from monosem.cohorts.disclosure import HIDDEN, RULE, count, total
from monosem.cohorts.notes import words
from monosem.cohorts.study import UNKNOWN, Cohort, Record, Study, numbers_of
from monosem.report.figures import figure, one_legend, palette, panels
from monosem.report.names import name
from monosem.report.page import Html, say
from monosem.report.tables import number, numbers, p_value, table, wide
from monosem.stats import benjamini_hochberg

_ROLES = {"age": ("age", "number"), "sex": ("sex|gender", "category")}
_MOMENTS, _QUARTILES = ("mean", "sd"), {"median": 0.5, "low": 0.25, "high": 0.75}
_RESAMPLES = 9_999
_FEWEST_ROUNDED = 20  # people a side; with fewer, rounding to fives makes false findings


def flow_table(study: Study) -> pd.DataFrame:
    """Each step's people and fields."""
    rows: list[tuple[object, ...]] = []
    for step in study.flow:
        fields = f"{len(step.fields)}" if step.fields else ""
        if step.fields and step.action in ("dropped", "changed"):
            fields += f": {', '.join(step.fields)}"
        people = numbers(value=total(step.people)) if step.people else ""
        rows.append((step.cohort, step.action, step.reason, people, fields))
    for task in [task for task, definition in study.tasks.items() if definition.balanced]:
        everybody = study.cohorts["iid"]
        spare = len(everybody) - len(study.cohort(task, "iid", seed=0))  # the same for any seed
        why = f"Left out of one task ({name(task)}), to balance its classes"
        rows.append((everybody.name, "set aside", why, numbers(value=total(spare)), ""))
    return pd.DataFrame(rows, columns=["cohort", "step", "why", "people", "fields"])


def class_counts(study: Study, seed: int) -> pd.DataFrame:
    """People by task, split, class and part, and in all."""
    rows = []
    for task, definition in study.tasks.items():
        for split in definition.classes:
            cohort = study.cohort(task, split, seed)
            for label in cohort.classes:
                parts = cohort.parts[cohort.labels == label].value_counts()
                for part in ("train", "validation", "reference", "test"):
                    if part in parts:
                        rows.append((task, split, label, part, parts[part]))
                rows.append((task, split, label, "all", parts.sum()))
    return pd.DataFrame(rows, columns=["task", "split", "class", "part", "n"])


def counts_table(counts: pd.DataFrame) -> Html:
    """Classes against parts."""
    cells = [numbers(value=total(n)) for n in counts.n]
    parts = wide(counts.assign(n=cells), ["task", "split", "class"], "part", "n")
    rounding = " Totals are sums of rounded counts, without the hidden ones." * RULE.holds
    caption = f"People in each class and part.{rounding}"
    return table(parts[[*parts.columns.drop("all"), "all"]], caption)


def spans(record: Record) -> Html:
    """A record with its fields in alternating shades, and their values in bold."""
    text, pieces = record.text, []
    for i, span in enumerate(record.spans):
        before, value = text[span.start : span.value_start], text[span.value_start : span.value_end]
        inner = f"{escape(before)}<b>{escape(value)}</b>{escape(text[span.value_end : span.end])}"
        pieces.append(f'<span style="background: {"#e3eef7" if i % 2 else "#fff"}">{inner}</span>')
    return Html(f'<div class="ms-record">{"".join(pieces)}</div>')


def measurements(cohort: Cohort) -> pd.DataFrame:
    """Numbers as floats and categories as words, with age and sex under those names.

    Of free text there is only a note's length in words.
    """
    columns = {} if cohort.ages is None else {"age": cohort.ages[cohort.labels.index]}
    for field in [field for field in cohort.fields if field.kind != "text"]:
        values, label = cohort.values[field.name].replace(UNKNOWN, np.nan), field.name
        if field.kind == "note":
            lengths = values.map(lambda note: len(words(note)), na_action="ignore")
            columns[f"{label} (words)"] = lengths.astype(float)
            continue
        for role, (pattern, kind) in _ROLES.items():
            texts = (field.name, field.wording)
            named = any(re.search(rf"(^|\s)({pattern})(\W+years\W*)?$", t, re.I) for t in texts)
            if named and field.kind == kind and role not in columns:
                label = role
        columns[label] = numbers_of(values) if field.kind == "number" else values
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
        if min(len(a), len(b)) < (_FEWEST_ROUNDED if by_rank else 2) or levels < 2:
            continue
        row: dict[str, object] = {"field": field, "n": min(len(a), len(b))}
        measured = pd.api.types.is_float_dtype(a)
        if measured and by_rank:
            u, p = stats.mannwhitneyu(b, a)
            for side, values in enumerate((a, b), 1):
                row |= {f"{key}_{side}": values.quantile(q) for key, q in _QUARTILES.items()}
            rows.append(row | {"test": "rank", "effect": 2 * u / len(a) / len(b) - 1, "p": p})
        elif measured and levels > 2:  # a tick box is a category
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
    summary = [f"{key}_{side}" for side in "12" for key in (_QUARTILES if by_rank else _MOMENTS)]
    tests = pd.DataFrame(rows, columns=["field", "test", "n", *summary, "effect", "p"])
    return tests.assign(q=benjamini_hochberg(tests.p))


def _figure(value: float) -> str:
    """Three figures would give every class the same year of birth."""
    return f"{value:,.0f}" if 1000 <= value < 10_000 else number(value)


def field_table(tests: pd.DataFrame, cohort: Cohort, sides: tuple[str, ...]) -> Html:
    """The tests, with a summary of each side."""
    if tests.empty:
        return say("The two groups have no field that can be compared, or too few people.")
    wording = {field.name: field.wording for field in cohort.fields}
    cells = [tests.field, tests.field.map(wording).fillna(tests.field)]
    keys = _MOMENTS if "mean_1" in tests else _QUARTILES
    template = "{}\u00a0±\u00a0{}" if "mean_1" in tests else "{} [{},\u00a0{}]"
    for side in "12":
        figures = tests[[f"{key}_{side}" for key in keys]].set_axis(list(keys), axis=1).dropna()
        spelt = [numbers(template, **row.map(_figure)) for _, row in figures.iterrows()]
        cells.append(pd.Series(spelt, figures.index, object).reindex(tests.index, fill_value=""))
    cells += [tests.test, tests.effect, tests.p.map(p_value), tests.q.map(p_value)]
    headers = ["field", "wording", *sides, "test", "effect", "p", "q"]
    summary = "Mean ± SD. The effect is Cohen's d"
    if "median_1" in tests:
        summary = (
            "Median [quartiles]. All figures come from counts rounded to 5, so a field is left "
            f"out if a group has under {_FEWEST_ROUNDED} values or few people differ. The effect "
            "is the rank-biserial correlation"
        )
    caption = (
        f"{summary} for a number (second group minus first), and Cramér's V for a category. With "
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


def age_and_sex(counts: pd.DataFrame, cohort: Cohort) -> Html:
    """The share of each class in each band of age, and of each sex."""
    large = counts.groupby(["field", "class"]).n.transform("sum") >= _FEWEST_ROUNDED
    shown = counts[large & (counts.n > HIDDEN)] if RULE.holds else counts
    if shown.empty:
        return say("There is no age or sex to show: no such field, or too few people.")
    roles = [role for role in ("age", "sex") if role in set(shown.field)]
    fig, axes = panels(len(roles), 2)
    look = {"hue": "class", "hue_order": cohort.classes, "palette": palette(cohort.classes)}
    for ax, role in zip(axes, roles, strict=True):
        part = shown[shown.field == role].sort_values("level")
        levels = [f"{v:g}" if isinstance(v, float) else v for v in part.level]
        sns.barplot(part.assign(level=levels), x="level", y="share", ax=ax, **look)
        label = "age (years; five-year bands, by their start)" if role == "age" else role
        ax.set(xlabel=label, ylabel="share of the class")
    one_legend(fig)
    hidden = RULE.holds * (
        f" The counts are rounded, and the {HIDDEN} youngest and oldest count in the nearest band. "
        f"The smallest bars are left out, and so are classes of under {_FEWEST_ROUNDED}."
    )
    return figure(fig, f"{cohort.name}: {count(len(cohort))} people.{hidden}")
