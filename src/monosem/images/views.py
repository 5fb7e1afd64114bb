"""The image chapters' pictures, tables and sentences."""

import base64
import io
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd
from jaxtyping import Float
from PIL import Image
from scipy import stats
from torch import Tensor

from monosem.cohorts.disclosure import count, publishable
from monosem.images.folders import ImageSet
from monosem.images.maps import Feature, Map, Recipe, Subject
from monosem.report.figures import DIVERGING, LETTER, LINE, svg_document
from monosem.report.names import name
from monosem.report.page import Exhibit, Html
from monosem.report.scores import effects, tests_table
from monosem.report.tables import interval, table, undefined
from monosem.stats import ALPHA, Key, Metrics, compare

RED, BLUE, YELLOW = "#e00000", "#0050ff", "#ffe000"
TILE, GAP = 120, 6  # points, in a file
Picture = Float[Tensor, "3 size size"]
Boxes = Mapping[str, list[int]]  # the patches to mark in each image
WORDS = {
    "transmm": "TransMM",
    "gated_paper": "Gate, the paper's settings",
    "gated": "Gate, tuned",
    "direct": "Direct",
    "activation": "Activation only",
    "gradient": "Gradient only",
    "shuffled": "Shuffled decoder",
    "fullgrad": "FullGrad+",
    "libra": "TransMM on Libra's pass",
    "libra_gated": "Gate with Libra",
    "presence": "Presence gradient",
    "random": "Random control",
    "median_mad": "median and MAD",
    "z_score": "z-score",
    "min_max": "min–max",
    "base": "α",
    "second_base": "β",
    "biases": "with biases",
    "layer": "block",
    "layers": "blocks",
    "l1": "L1",
    "l0": "L0",
    "learning_rate": "learning rate",
    "explained_variance": "explained variance",
    "dead_share": "dead share",
}
FEW = 30  # test images, under which a run is called an illustration


def shaded(pixels: Picture, attribution: Float[Tensor, " patches"]) -> Picture:
    """The picture in pale grey under a map, whose strongest 2% of patches get the full colour."""
    side = round(len(attribution) ** 0.5)
    limit = float(attribution.abs().quantile(0.98)) or 1.0
    colours = DIVERGING(0.5 + 0.5 * (attribution / limit).clamp(-1, 1).view(side, side).numpy())
    wide = np.ones((pixels.shape[-1] // side,) * 2)
    tint = pixels.new_tensor(np.kron(colours[..., :3].transpose(2, 0, 1), wide))
    return tint * (0.45 + 0.55 * pixels.mean(0))


@dataclass(frozen=True)
class Tile:
    """One picture, `side` patches wide, with a box around some of them."""

    pixels: Picture
    label: str
    side: int = 1
    boxed: Sequence[int] = ()
    colour: str = RED

    def svg(self, place: str, link: str = "href") -> str:
        """The picture as an element. Editors of SVG files need the older name for its `link`."""
        stored, side = io.BytesIO(), self.side
        array = (self.pixels * 255).round().byte().permute(1, 2, 0).cpu().numpy()
        Image.fromarray(array).save(stored, "JPEG", quality=88, subsampling=0)
        source = f"data:image/jpeg;base64,{base64.b64encode(stored.getvalue()).decode()}"
        boxes = "".join(
            f'<rect x="{patch % side}" y="{patch // side}" width="1" height="1" fill="none" '
            f'stroke="{self.colour}" stroke-width="{side / 70:.3f}"/>'
            for patch in self.boxed
        )
        return (
            f'<svg role="img" aria-label="{escape(self.label)}" viewBox="0 0 {side} {side}" '
            f'{place}><image {link}="{source}" width="{side}" height="{side}"/>{boxes}</svg>'
        )


@dataclass(frozen=True)
class Gallery(Exhibit):
    """Rows of tiles, each under its heading."""

    rows: Mapping[str, Sequence[Tile]]
    credits: Sequence[str]

    @property
    def _columns(self) -> int:
        return max(4, *map(len, self.rows.values()))

    @property
    def _credit(self) -> str:
        authors = "; ".join(dict.fromkeys(filter(None, self.credits)))
        return f"Photographs, resized and marked: {authors}." * bool(authors)

    def markup(self, caption: str) -> str:
        cells, wide = "", 'width="100%"'
        for heading, tiles in self.rows.items():
            cells += f"<b>{escape(heading)}</b>"
            cells += "".join(f"<div>{t.svg(wide)}<div>{escape(t.label)}</div></div>" for t in tiles)
        style = f"grid-template-columns: repeat({self._columns}, minmax(0, 1fr))"
        credit = f"<small>{escape(self._credit)}</small>"
        return f'<div class="ms-gallery" style="{style}">{cells}{credit}</div>'

    def files(self, caption: str) -> dict[str, str]:
        width, parts, y = self._columns * (TILE + GAP), [], 0

        def write(text: str, x: int, top: int, room: int, weight: str = "normal") -> int:
            lines = textwrap.wrap(text, room // LETTER)
            for i, line in enumerate(lines, 1):
                at = f'x="{x}" y="{top + i * LINE}" font-weight="{weight}"'
                parts.append(f"<text {at}>{escape(line)}</text>")
            return top + len(lines) * LINE + GAP

        for heading, tiles in self.rows.items():
            y = top = write(heading, 0, y, width, "bold")
            for x, tile in zip(range(0, width, TILE + GAP), tiles, strict=False):
                box = f'x="{x}" y="{top}" width="{TILE}" height="{TILE}"'
                parts.append(tile.svg(box, "xlink:href"))
                y = max(y, write(tile.label, x, top + TILE, TILE))
        height = write(self._credit, 0, y, width)
        return {"svg": svg_document(parts, width, height)}


def word(key: object) -> object:
    """A key as a page spells it."""
    if isinstance(key, bool):
        return "yes" if key else "no"
    return WORDS.get(key, key) if isinstance(key, str) else key


def provenance(images: ImageSet, tested: int) -> str:
    """Which images a result is of, and whether they are too few to rank anything."""
    what = f"your own images (layout: {images.layout})"
    if images.layout == "samples":
        what = "the sample photographs of scikit-image and scikit-learn"
    few = " So few images only illustrate the method." * (tested < FEW)
    return f"This run uses {what}, with {count(tested)} for testing.{few}"


def sae_table(quality: pd.DataFrame, caption: str) -> Html:
    """SAEs with their settings and quality."""
    shown = quality.assign(
        **{key: quality[key].map("{:g}".format) for key in ("l1", "learning_rate")}
    )
    return table(shown.rename(columns=word), caption)


def summary(scores: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Each metric's mean over images with its 95% t interval, and how many were undefined."""
    grouped = scores.groupby([*by, "metric"], sort=False).value
    found = grouped.agg(mean="mean", sem="sem", n="count")
    half = found.pop("sem") * stats.t.isf(ALPHA / 2, found.n - 1)
    bounds = {"low": found["mean"] - half, "high": found["mean"] + half}
    return found.assign(**bounds, undefined=grouped.size() - found.n).reset_index()


def means_table(scores: pd.DataFrame, by: list[str], metrics: Metrics, caption: str) -> Html:
    """A row for each level of `by`, and a column for each metric."""
    rows: dict[tuple[object, ...], dict[object, object]] = {}
    for _, row in publishable(summary(scores, by)).iterrows():
        keys = {word(k): f"{v:g}" if isinstance(v := word(row[k]), float) else v for k in by}
        heading = f"{name(row.metric)} {'↑' if metrics[row.metric].sign > 0 else '↓'}"
        cell = interval(row["mean"], row.low, row.high) + undefined(row.undefined)
        rows.setdefault(tuple(keys.values()), keys)[heading] = cell
    caption += f" Mean and 95% interval over {count(scores.image.nunique())} images."
    return table(pd.DataFrame(rows.values()).fillna("hidden"), caption)


def paired_tests(scores: pd.DataFrame, pairs: list[Key], metrics: Metrics) -> pd.DataFrame:
    """One family of the statistics chapter's tests, paired by image."""
    as_patients = scores.rename(columns={"image": "patient"}).assign(route="")
    tests = compare(as_patients, [((a, ""), (b, "")) for a, b in pairs], metrics, by=[])
    return tests.drop(columns=["route", "against_route"])


def differences(tests: pd.DataFrame, metrics: Metrics) -> Html:
    """A family's mean differences as a figure, and its tests with a tab for each metric."""
    pairs = tests.assign(method=tests.method.map(word) + " − " + tests.against.map(word), route="")
    return effects(pairs, metrics, "images") + tests_table(pairs, metrics)


def _predicted(subject: Subject) -> str:
    return subject.classifier.classes[subject.backward().target].partition(",")[0]


def _mapped(subject: Subject, scores: Map, boxed: list[int], colour: str) -> Tile:
    picture = shaded(subject.pixels.cpu(), scores)
    return Tile(picture, _predicted(subject), subject.classifier.side, boxed, colour)


def side_by_side(
    subjects: Mapping[str, Subject], methods: Mapping[str, Recipe], files: pd.DataFrame
) -> Html:
    """Some images, each over its maps."""
    rows = {"Image": [Tile(s.pixels, _predicted(s)) for s in subjects.values()]}
    for label, method in methods.items():
        rows[label] = [_mapped(s, method(s), [], RED) for s in subjects.values()]
    caption = (
        "The first test images, labelled with the predicted class. Green speaks for that class and "
        "red against it. Each map has its own scale."
    )
    return Gallery(rows, list(files.credit[list(subjects)])).shown(caption)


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
        Tile(subjects[n].pixels, _predicted(subjects[n]), subjects[n].classifier.side, on, YELLOW)
        for n, on in fires_on.items()
    ]
    caption = (
        f"Feature {feature.unit} of block {feature.layer}. {said} boxes: the patches of test "
        f"images that it {verb} most. Yellow boxes: the patches of validation images on which it "
        "fires most. Labels are predicted classes."
    )
    return Gallery(rows, list(files.credit[[*acts_on, *fires_on]])).shown(caption)
