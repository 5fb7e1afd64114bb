"""One page on each new person, and where such pages may go."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from itertools import accumulate
from os import PathLike
from pathlib import Path
from textwrap import shorten

import pandas as pd

from monosem.cohorts.study import Cohort, Record, Study, check_limit
from monosem.errors import UserError
from monosem.report.page import Html, captioned, say
from monosem.report.tables import table
from monosem.run.manifest import FILE

Step = tuple[str, float]
OWN_STYLE = files("monosem.predict").joinpath("person.css").read_text()
BARS = 12  # fields with a bar of their own, so that the report fits a page


def caution(study: Study | None = None) -> str:
    """That a prediction is no diagnosis and, from a simulated cohort, not even evidence."""
    said = (
        "This is research software. Its output is no diagnosis, and must not guide anyone's care."
    )
    if study and study.simulated:
        said += " The model learnt from simulated people, and says nothing about a real one."
    return said


def signed(value: float, plus: str = "+") -> str:
    """Log-odds, all to the same place so that a reader can add them."""
    return f"{plus * (round(value, 2) > 0)}{value:z.2f}".replace("-", "−")


def waterfall(start: Step, steps: Sequence[Step], end: str) -> Html:
    """Bars that lead from a starting level, each from where the last one ended."""
    levels = list(accumulate((change for _, change in steps), initial=start[1]))
    low, high = min(0, *levels), max(0, *levels)

    def place(level: float) -> float:
        return 1 + 98 * (level - low) / (high - low or 1)

    def row(label: str, kind: str, a: float, b: float, text: str) -> str:
        bar = f"left:{place(min(a, b)):.2f}%;width:{abs(place(b) - place(a)):.2f}%"
        track = f'<div><u style="left:{place(0):.2f}%"></u><i style="{bar}"></i></div>'
        cells = f'<th scope="row">{escape(label)}</th><td>{track}</td><td>{text}</td>'
        return f'<tr class="ms-{kind}">{cells}</tr>'

    rows = [row(start[0], "level", levels[0], levels[0], signed(levels[0], ""))]
    for (label, change), level in zip(steps, levels, strict=False):
        rows.append(
            row(label, "up" if change > 0 else "down", level, level + change, signed(change))
        )
    rows.append(row(end, "level", levels[-1], levels[-1], signed(levels[-1], "")))
    return Html(f'<table class="ms-waterfall">{"".join(rows)}</table>')


@dataclass(frozen=True)
class Person:
    """What was found for one person. Odds and scores are log-odds of the predicted class."""

    people: Cohort  # this person alone
    prediction: str
    probability: float
    odds: float
    mean_odds: float  # over the training patients; NaN on notes
    scores: list[float]
    adds_up: bool  # whether the method makes its scores sum to odds − mean_odds
    features: list[tuple[int, str, str, float]] | None  # number, name, strongest field and effect
    unusual: pd.DataFrame


def person_report(person: Person, method: str, study: Study) -> Html:
    """The prediction, the waterfall, the highlighted record and the features."""
    from monosem.report.heatmaps import (  # seaborn is slow to import, and CSV needs none
        coloured,
        heatmap,
    )

    (record,), classes = person.people.records(), person.people.classes
    text = heatmap(coloured(record.text, [span.end for span in record.spans], person.scores))
    found = f"{escape(person.prediction)}</b>, with probability {_chance(person.probability)}"
    shown = _section(
        "The record", captioned(text, "Green supports the prediction, and red opposes it.")
    )
    parts = [
        Html(f"<h2>Report on {escape(person.people.values.index[0])}</h2>"),
        _notice(caution(study)),
        Html(f'<p class="ms-found">The model predicts <b>{found}.</p>'),
        _unusual(person),
        *(
            [shown, _section(f"The strongest {person.people.unit}s", _strongest(person, record))]
            if record.has_notes
            else [_section("How the fields add up", _waterfall(person)), shown]
        ),
        _section("The sparse autoencoder's features at work", _features(person)),
        Html("<footer>"),
        say(
            f"{method} The model tells {', '.join(classes[:-1])} and {classes[-1]} apart, and "
            f"learnt from {person.people.name}. Its probability is not calibrated for other "
            "people. Scores describe the model, and not what causes a disease."
        ),
        Html("</footer>"),
    ]
    return Html(f'<article class="ms-person">{sum(parts, Html()).markup}</article>')


def _waterfall(person: Person) -> Html:
    (values,) = person.people.values.to_numpy(dtype=object)
    labels = [
        f"{field.wording}: {shorten(value, 60, placeholder='…')}"
        for field, value in zip(person.people.fields, values, strict=True)
    ]
    steps: list[Step] = sorted(zip(labels, person.scores, strict=True), key=lambda s: -abs(s[1]))
    if len(rest := steps[BARS:]) > 1:
        steps[BARS:] = [(f"{len(rest)} other fields", sum(score for _, score in rest))]
    caption = f"Log-odds of {person.prediction}; the dotted line is a probability of one half. "
    if person.adds_up:
        caption += (
            "FEO's scores are estimates, all shifted by one amount so that they reach this "
            "person's log-odds. That they add up is no sign that they are right."
        )
    else:
        steps.append(("Left unexplained", person.odds - person.mean_odds - sum(person.scores)))
        caption += "This method's scores need not add up, and the last bar is what they leave."
    drawn = waterfall(("Training patients' mean", person.mean_odds), steps, "This person")
    return captioned(drawn, caption)


def _strongest(person: Person, record: Record) -> Html:
    ranked = sorted(zip(record.spans, person.scores, strict=True), key=lambda s: -abs(s[1]))
    rows = [(record.text[s.start : s.end].strip(" \r\n;"), signed(phi)) for s, phi in ranked[:BARS]]
    caption = (
        f"About how much the log-odds of {person.prediction} would fall if the "
        f"{person.people.unit} were deleted. The scores do not add up to anything."
    )
    return table(pd.DataFrame(rows, columns=["Text", "Score"]), caption)


def _features(person: Person) -> Html:
    if person.features is None:
        return say("The run has no sparse autoencoder yet.")
    if not person.features:
        return say("No feature moves this prediction.")
    rows = [(str(f), name, field, signed(effect)) for f, name, field, effect in person.features]
    frame = pd.DataFrame(rows, columns=["Feature", "Name", "Here, mostly on", "Effect"])
    caption = (
        "The features that most change the log-odds, by firing more or less than on a record of "
        "typical values (Integrated Gradients). They are no breakdown of the scores above."
    )
    if not any(frame.Name):
        return table(frame.drop(columns="Name"), f"{caption} The run has no names for them.")
    naming = (
        "A name says where a feature fires most in training. After the first few, those that fire "
        "on many fields are left out."
    )
    return table(frame, f"{caption} {naming}")


def _unusual(person: Person) -> Html:
    if person.unusual.empty:
        return Html()
    wording = {field.name: field.wording for field in person.people.fields}
    items = [
        f"{wording[r.field]} {r.value}: {r.problem}{f' ({r.training})' * bool(r.training)}"
        for r in person.unusual.itertuples()
    ]
    return _notice("The model never learnt from values like these, so trust it less:", items)


def overview(
    predictions: pd.DataFrame, unusual: pd.DataFrame, pages: Sequence[str] = (), total: int = 0
) -> Html:
    """A row a person, with a link to their page if they have one."""
    odd, rows = unusual.groupby("id").field.agg(", ".join), []
    for row, (id, prediction, probability) in enumerate(predictions.itertuples(index=False)):
        who = f'<a href="{pages[row]}">{escape(id)}</a>' if pages else escape(id)
        cells = who, escape(prediction), _chance(probability), escape(odd.get(id, ""))
        rows.append(f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>")
    head = "".join(f"<th>{h}</th>" for h in ("Id", "Prediction", "Probability", "Unusual values"))
    listing = f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table>"
    if pages:
        listing = f"<h2>Reports</h2>{_notice(caution()).markup}{listing}"
    else:
        more = f"{len(rows)} of {total:,} people. The method report(id) shows another's report."
        listing = captioned(Html(listing), more).markup
    return Html(f'<article class="ms-person">{listing}</article>')


def _chance(probability: float) -> str:
    return "over 0.999" if probability > 0.999 else f"{probability:.3f}"


def _notice(text: str, items: Sequence[str] = ()) -> Html:
    listed = "".join(f"<li>{escape(item)}</li>" for item in items)
    return Html(f'<div class="ms-notice">{escape(text)}{f"<ul>{listed}</ul>" * bool(items)}</div>')


def _section(title: str, content: Html) -> Html:
    return Html(f"<section><h3>{escape(title)}</h3>{content.markup}</section>")


def styled(content: Html) -> Html:
    """Reports with their style, for Jupyter."""
    return Html(f"<style>{OWN_STYLE}</style>{content.markup}")


def report_folder(folder: str | PathLike[str], people: int) -> Path:
    """The folder, if nothing in it can be lost and it is no part of a book."""
    path = Path(folder).expanduser().resolve()
    check_limit("reports", people, "This request", "Explain the table in parts.")
    if any(p.name == "html" and (p.parent / FILE).is_file() for p in (path, *path.parents)):
        raise UserError(
            f"{folder} is in a book, which is meant to be shared, and reports show people's "
            "records. Choose a folder elsewhere."
        )
    if path.is_file() or any(path.glob("*")):
        raise UserError(f"{folder} already holds something. Choose a new or empty folder.")
    return path
