"""Figures 3 to 7 of the gating paper: what one feature does to the maps, and what it fires on."""

from collections.abc import Mapping

import pandas as pd

from monosem.attribution.image_features import Feature
from monosem.attribution.image_maps import Map, Recipe, Subject
from monosem.report.page import Html
from monosem.report.pictures import BLUE, RED, YELLOW, gallery, shaded, tile

Boxes = Mapping[str, list[int]]  # the patches to mark in each image


def _predicted(subject: Subject) -> str:
    return subject.classifier.classes[subject.backward().target].partition(",")[0]


def _mapped(subject: Subject, scores: Map, boxed: list[int], colour: str) -> str:
    picture = shaded(subject.pixels.cpu(), scores)
    return tile(picture, _predicted(subject), subject.classifier.side, boxed, colour)


def side_by_side(
    subjects: Mapping[str, Subject], methods: Mapping[str, Recipe], files: pd.DataFrame
) -> Html:
    """Some images, each over its maps."""
    rows = {"Image": [tile(s.pixels, _predicted(s)) for s in subjects.values()]}
    for name, method in methods.items():
        rows[name] = [_mapped(s, method(s), [], RED) for s in subjects.values()]
    caption = (
        "The first test images, labelled with the predicted class. Green speaks for that class and "
        "red against it. Each map has its own scale."
    )
    return gallery(rows, caption, files.credit[list(subjects)])


def feature_figure(
    feature: Feature,
    gated: Recipe,
    acts_on: Boxes,
    fires_on: Boxes,
    subjects: Mapping[str, Subject],
    files: pd.DataFrame,
) -> Html:
    """Plain and gated maps where a feature acts most, and the images on which it fires most."""
    verb, colour, said = (
        ("suppresses", RED, "Red") if feature.pull < 0 else ("boosts", BLUE, "Blue")
    )
    rows = {
        name: [_mapped(subjects[n], method(subjects[n]), on, colour) for n, on in acts_on.items()]
        for name, method in (("TransMM", Recipe()), ("Gated", gated))
    }
    rows["Prototypes"] = [
        tile(subjects[n].pixels, _predicted(subjects[n]), subjects[n].classifier.side, on, YELLOW)
        for n, on in fires_on.items()
    ]
    caption = (
        f"Feature {feature.unit} of block {feature.layer}. {said} boxes: the patches of test "
        f"images that it {verb} most. Yellow boxes: the patches of validation images on which it "
        "fires most. Labels are predicted classes."
    )
    return gallery(rows, caption, files.credit[[*acts_on, *fires_on]])
