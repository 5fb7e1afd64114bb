"""A record's text, coloured by its token scores."""

from collections.abc import Iterable
from html import escape

import pandas as pd
from matplotlib.colors import to_hex

from monosem.attribution.explanations import Explanations, Key
from monosem.cohorts.disclosure import (
    count,
    publishable,
)
from monosem.cohorts.study import Cohort, Study
from monosem.report.figures import DIVERGING, figure, matrix
from monosem.report.names import name
from monosem.report.page import TOO_FEW, Html, captioned, say, tabs
from monosem.report.tables import number


def heatmap(text: str, ends: Iterable[int], scores: Iterable[float]) -> Html:
    """Red counts against the prediction and green for it. Hovering shows the score."""
    pieces = pd.Series(list(scores)).groupby(list(ends)).sum()  # tokens may share a character
    largest, start, spans = pieces.abs().max() or 1.0, 0, []
    for end, score in pieces.items():
        share = score / largest
        colour, strong = to_hex(DIVERGING((share + 1) / 2)), " data-strong" * bool(share < -0.6)
        look = f' style="background:{colour}"{strong}' if score else ""
        spans.append(f'<span title="{score:.3g}"{look}>{escape(text[start:end])}</span>')
        start = end
    return Html(f'<div class="ms-record">{"".join(spans)}</div>')


def patient_heatmaps(
    explained: Explanations, people: Cohort, row: int, default: Key | None = None
) -> Html:
    """One patient under every method, with a tab for each route. The `default` comes first."""
    person = people.select([explained.patients[row]])
    text, content = person.records()[0].text, explained.field[row] >= 0
    ends, routes = explained.end[row, content].tolist(), dict[str, Html]()
    for (method, route), scores in explained.scores.items():
        drawn = heatmap(text, ends, scores[row, 0, content].tolist())
        title = Html(f"<small>{escape(name(method))}</small>")
        routes[name(route)] = routes.get(name(route), Html()) + title + drawn
        if (method, route) == default:
            routes = {f"Default: {name(method, route)}": drawn} | routes
    predicted = int(explained.predicted[row])
    probability = number(float(explained.logits[row, 0].softmax(-1)[predicted]))
    caption = (
        f"Class {person.labels.iloc[0]}, predicted {people.classes[predicted]} with probability "
        f"{probability}. Green supports the prediction and red opposes it. Each map has its own "
        "scale; hover for a token's score."
    )
    return captioned(tabs(routes).markup, caption)


def first_of_each_class(
    explained: Explanations, people: Cohort, study: Study, default: Key | None = None
) -> Html:
    """The heatmaps of each class's first sampled patient, who is not chosen by their result."""
    if study.restricted and study.cohorts["iid"].labels.index.isin(explained.patients).any():
        raise ValueError("A restricted cohort's patients belong on its private pages.")
    labels = people.labels[list(explained.patients)].tolist()
    shown = {c: labels.index(c) for c in people.classes if c in labels}
    whose = say("These records are made up, and passed through the real model.")
    maps = tabs({c: patient_heatmaps(explained, people, row, default) for c, row in shown.items()})
    return whose + maps if study.restricted else maps


def patient_page(explained: Explanations, people: Cohort, row: int, default: Key) -> str:
    """A page of its own for one patient."""
    maps = patient_heatmaps(explained, people, row, default)
    return maps.document(f"Patient {explained.patients[row]}")


def class_profiles(explained: Explanations, people: Cohort, keys: Iterable[Key]) -> pd.DataFrame:
    """Each field's mean share of a patient's absolute attribution, with its sign, by class."""
    labels, tables = people.labels[list(explained.patients)].rename("class"), []
    fields = pd.Index([field.name for field in people.fields], name="field")
    for method, route in keys:
        phi = explained.by_field(explained.scores[method, route])[:, 0]
        shares = pd.DataFrame((phi / phi.abs().sum(1, keepdim=True)).numpy(), labels, fields)
        means = shares.stack().groupby(["class", "field"], sort=False).agg(value="mean", n="count")
        tables.append(means.reset_index().assign(method=method, route=route))
    return pd.concat(tables, ignore_index=True)


def profile_figure(profiles: pd.DataFrame, people: Cohort) -> Html:
    """Fields against methods, with a tab for each class."""
    wording, panels = {field.name: field.wording[-40:] for field in people.fields}, {}
    for label in people.classes:
        own = publishable(profiles[profiles["class"] == label])
        if own.empty:
            panels[label] = TOO_FEW
            continue
        own = own.assign(column=[name(*key) for key in zip(own.method, own.route, strict=True)])
        values = own.pivot_table("value", "field", "column", sort=False).rename(index=wording)
        caption = (
            f"Mean signed share of each field over {count(own.n.max())} test patients of {label}."
        )
        panels[label] = figure(matrix(values, "share of attribution"), caption)
    return tabs(panels)
