"""A record's text, coloured by its token scores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from html import escape
from itertools import pairwise

import pandas as pd
from matplotlib.colors import to_hex

from monosem.attribution.explanations import Explanations
from monosem.attribution.groups import Group
from monosem.cohorts.disclosure import RULE, count, publishable
from monosem.cohorts.study import Cohort
from monosem.report import latex
from monosem.report.figures import DIVERGING, figure, matrix
from monosem.report.names import name
from monosem.report.page import TOO_FEW, Exhibit, Html, say, tabs
from monosem.report.tables import number
from monosem.stats import Key

PROFILED = 20  # words in a profile of notes
Piece = tuple[str, float, str, bool]  # a token's text, score and colour, and whether that is dark


def coloured(text: str, ends: Iterable[int], scores: Iterable[float]) -> list[Piece]:
    """Red counts against the prediction and green for it."""
    summed = pd.Series(list(scores)).groupby(list(ends)).sum()  # tokens may share a character
    shares = summed / (summed.abs().max() or 1.0)
    texts = (text[start:end] for start, end in pairwise([0, *summed.index]))
    colours = map(to_hex, DIVERGING((shares + 1) / 2))
    return list(zip(texts, summed, colours, shares < -0.6, strict=True))


def heatmap(pieces: Iterable[Piece]) -> Html:
    """A record in those colours. Hovering shows the score."""
    spans = []
    for text, score, colour, dark in pieces:
        look = f' style="background:{colour}"{" data-strong" * dark}' if score else ""
        spans.append(f'<span title="{score:.3g}"{look}>{escape(text)}</span>')
    return Html(f'<div class="ms-record">{"".join(spans)}</div>')


@dataclass(frozen=True)
class Heatmaps(Exhibit):
    """One record under every method, with a tab for each route. The `default` comes first."""

    maps: Mapping[Key, list[Piece]]
    default: Key | None

    def markup(self, caption: str) -> str:
        routes = {
            f"Default: {name(*k)}": heatmap(m) for k, m in self.maps.items() if k == self.default
        }
        for (method, route), pieces in self.maps.items():
            title = Html(f"<small>{escape(name(method))}</small>")
            routes[name(route)] = routes.get(name(route), Html()) + title + heatmap(pieces)
        return tabs(routes).markup

    def files(self, caption: str) -> dict[str, str]:
        parts = (latex.heatmap(name(*key), pieces) for key, pieces in self.maps.items())
        return {"tex": "\n".join([r"% \usepackage{xcolor}", *parts])}


def patient_heatmaps(
    explained: Explanations, people: Cohort, row: int, default: Key | None = None
) -> Html:
    """One patient's heatmaps, with their class and prediction."""
    person = people.select([explained.patients[row]])
    text, content = person.records()[0].text, explained.field[row] >= 0
    ends, scores = explained.end[row, content].tolist(), explained.scores.items()
    maps = {key: coloured(text, ends, own[row, 0, content].tolist()) for key, own in scores}
    predicted = int(explained.predicted[row])
    probability = number(float(explained.logits[row, 0].softmax(-1)[predicted]))
    return Heatmaps(maps, default).shown(
        f"Class {person.labels.iloc[0]}, predicted {people.classes[predicted]} with probability "
        f"{probability}. Green supports the prediction and red opposes it; a method with no sign "
        "shows only where the model looked. Each map has its own scale; hover for a token's score."
    )


def first_of_each_class(explained: Explanations, people: Group, default: Key | None = None) -> Html:
    """The heatmaps of each class's first sampled patient, who is not chosen by their result."""
    if RULE.holds and people.label != "made_up":
        raise ValueError("A restricted cohort's patients belong on its private pages.")
    labels = people.labels[list(explained.patients)].tolist()
    shown = {c: labels.index(c) for c in people.classes if c in labels}
    whose = say("These records are made up, and passed through the real model.")
    maps = tabs({c: patient_heatmaps(explained, people, row, default) for c, row in shown.items()})
    return whose + maps if RULE.holds else maps


def patient_pages(explained: Explanations, people: Cohort, default: Key) -> dict[str, str]:
    """A page of its own for each of these people, under their place among the explained."""
    maps = partial(patient_heatmaps, explained, people, default=default)
    return {
        f"{row + 1:03}.html": maps(row).titled(f"Patient {id}")
        for row, id in enumerate(explained.patients)
        if id in people.labels
    }


def class_profiles(
    explained: Explanations, people: Cohort, keys: Iterable[Key], words: Iterable[str] = ()
) -> pd.DataFrame:
    """Each field's mean share of a patient's absolute attribution, with its sign, by class.

    For notes, the fields are those of the `words` that weigh most by the first method.
    """
    people = people.select(list(explained.patients))
    labels, fields = people.labels.rename("class"), [field.name for field in people.fields]
    tables: list[pd.DataFrame] = []
    names = people.unit_names() if people.has_notes else []
    for method, route in keys:
        phi = explained.by_field(explained.scores[method, route])[:, 0]
        shares = pd.DataFrame((phi / phi.abs().sum(1, keepdim=True)).numpy(), labels)
        if names:
            pairs = zip(shares.to_numpy(), map(pd.Series, names), strict=True)
            each = [pd.Series(own).groupby(units).sum() for own, units in pairs]
            shares = pd.DataFrame(each, labels).reindex(columns=list(words)).fillna(0)
            fields = fields if tables else list(shares.abs().mean().nlargest(PROFILED).index)
            shares = shares[fields]
        shares.columns = pd.Index(fields, name="field")
        means = shares.stack().groupby(["class", "field"], sort=False).agg(value="mean", n="count")
        tables.append(means.reset_index().assign(method=method, route=route))
    return pd.concat(tables, ignore_index=True)


def profile_figure(profiles: pd.DataFrame, people: Cohort) -> Html:
    """Fields against methods, with a tab for each class."""
    wording, panels = {field.name: field.wording[-40:] for field in people.fields}, {}
    kind = "word" if people.has_notes else "field"
    for label in people.classes:
        own = publishable(profiles[profiles["class"] == label])
        if own.empty:
            panels[label] = TOO_FEW
            continue
        own = own.assign(column=[name(*key) for key in zip(own.method, own.route, strict=True)])
        values = own.pivot_table("value", "field", "column", sort=False)
        values = values if people.has_notes else values.rename(index=wording)
        caption = (
            f"Mean signed share of each {kind} over {count(own.n.max())} test patients of {label}."
        )
        panels[label] = figure(matrix(values, "share of attribution"), caption)
    return tabs(panels)
