"""Who is in a study, and how they got there."""

from html import escape

import pandas as pd

from monosem.cohorts.disclosure import (
    RULE,
    count,
)
from monosem.cohorts.study import Study
from monosem.cohorts.text import Record
from monosem.report.names import name
from monosem.report.page import Html
from monosem.report.tables import table, wide


def flow_table(study: Study) -> pd.DataFrame:
    """Each step's people and fields."""
    rows: list[tuple[str, ...]] = []
    for step in study.flow:
        fields = f"{len(step.fields)}" if step.fields else ""
        if step.fields and step.action in ("dropped", "changed"):
            fields += f": {', '.join(step.fields)}"
        people = count(step.people) if step.people else ""
        rows.append((step.cohort, step.action, step.reason, people, fields))
    for task in [task for task, definition in study.tasks.items() if definition.balanced]:
        everybody = study.cohorts["iid"]
        spare = len(everybody) - len(study.cohort(task, "iid", seed=0))  # the same for any seed
        why = f"Left out of one task ({name(task)}), to balance its classes"
        rows.append((everybody.name, "set aside", why, count(spare), ""))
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
    parts = wide(counts.assign(n=counts.n.map(count)), ["task", "split", "class"], "part", "n")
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
