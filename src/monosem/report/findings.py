"""The front page: a few findings in plain words, and how far to believe them."""

import math
from collections.abc import Iterable, Sequence
from html import escape

import pandas as pd

from monosem.cohorts.disclosure import (
    count,
    stand_in,
)
from monosem.cohorts.study import Study
from monosem.report.page import Html, say
from monosem.report.tables import number


def finding(lead: str, detail: str, page: str, section: str) -> str:
    """One line of the list, whose lead is a link to the evidence."""
    address = f"notebooks/{page}.html#{section}"
    return f'<li><a href="{escape(address)}">{escape(lead)}</a> {escape(detail)}</li>'


def reading(claim: pd.Series, sentence: str, more: str, less: str) -> str:
    """`sentence` with the word that the claim's interval allows, or a sentence that says none."""
    if claim.verdict == "undecided":
        return f"Undecided: whether {sentence.format(f'{more} or {less}')}."
    said = sentence.format(more if claim.verdict == "supported" else less)
    return f"{said[0].upper()}{said[1:]}."


def effect(claim: pd.Series, sentence: str, as_factor: bool = False) -> str:
    """`sentence` with the claim's effect and interval. A gain in logs is a factor of e^−gain."""
    values = [claim.effect, claim.low, claim.high]
    if any(map(math.isnan, values)):
        return "Too few patients have a value."
    if as_factor:
        values = [math.exp(-value) for value in (claim.effect, claim.high, claim.low)]
    return sentence.format("{} (95% interval {} to {})".format(*map(number, values)))


def data_used(study: Study, encoder: str) -> str:
    """The people and the model, in a sentence."""
    cohort = stand_in(study).cohorts["iid"]
    classes = " from ".join(reversed(list(study.tasks["binary"].classes["iid"])))
    return (
        f"On {cohort.name} ({count(len(cohort))} people, {len(cohort.fields)} "
        f"fields), with {encoder} telling {classes}:"
    )


def doubts(study: Study, encoder: str, patients: int, seeds: int) -> list[str]:
    """What limits this run's findings."""
    repeats = "one seed, so the luck of training is not in the intervals"
    unlike = [
        *(["another cohort than ADNI"] * (study.simulated or study.cohorts["iid"].name != "ADNI")),
        *(["another encoder than ModernBERT-base"] * (encoder != "ModernBERT-base")),
    ]
    found = [
        "The people are simulated: nothing here is evidence about a disease." * study.simulated,
        f"With {' and '.join(unlike)}, this run tests the method and not the paper's ADNI result "
        "itself." * bool(unlike),
        f"Explanations are compared on {count(patients)} test patients, from "
        f"{repeats if seeds == 1 else f'{seeds} seeds'}.",
        "As in the paper, the SAE's effect includes that of carrying its scores back to the text. "
        "The audit chapter tells the two apart.",
    ]
    return list(filter(None, found))


def front_page(data: str, about: str, findings: Iterable[str], limits: Sequence[str]) -> Html:
    """The findings between their data and their limits."""
    items = "".join(f"<li>{escape(limit)}</li>" for limit in limits)
    return Html(
        f'<p>{escape(data)}</p><ol class="ms-findings">{"".join(findings)}</ol>'
        f'<div class="ms-doubts"><b>How far to believe it</b><ul>{items}</ul></div>'
        f"<details open><summary>The people and the label</summary>{say(about).markup}</details>"
    )
