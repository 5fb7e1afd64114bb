"""A text with its words or sentences coloured by their scores, and where such a page may go."""

from collections.abc import Collection
from html import escape
from importlib.resources import files
from math import isnan
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from monosem.cohorts.study import check_limit
from monosem.errors import UserError
from monosem.predict.reports import caution

if TYPE_CHECKING:
    from monosem.predict.texts import Result

STYLE = files("monosem.predict").joinpath("highlights.css").read_text()
# The book's colours. Importing its figures would restyle the charts of the user's notebook.
GREEN, RED = "#4fb35f", "#9e1b1b"
STRONG = 0.25  # of a text's largest score: the Tab key stops only at these
WORDING = {
    "presence": "the presence gradient",
    "plain_presence": "the plain presence gradient",
    "integrated_gradients": "Integrated Gradients",
    "occlusion": "occlusion",
    "regression": "a regression on deletions",
    "feo": "FEO",
}


def reading_guide(method: str, unit: str, asked: Collection[str], shown: int, total: int) -> str:
    """How to read the texts below it."""
    what = "the class that was asked for" if "target" in asked else "the prediction"
    said = (
        f'<span style="{_look(0.7)}">Green</span> supports {what} and '
        f'<span style="{_look(-0.7)}">red</span> opposes it, by {WORDING[method]}. Each text has '
        f"its own scale: point at a {unit} or tap it for its score, in log-odds."
    )
    if "faithfulness" in asked:
        said += f" Faithfulness is 1 if the scores foretell exactly what deleting {unit}s does."
    if shown < total:
        said += f" This shows {shown} of {total:,} texts: report(id) shows any other."
    return f'<p class="ms-guide">{said} {escape(caution())}</p>'


def highlighted(id: object, text: str, result: "Result", asked: Collection[str]) -> str:
    """One text under its prediction. Every character is there, and stays text."""
    largest, pieces, last = float(abs(result.scores).max()) or 1.0, [], 0
    for (start, end), score in zip(result.places.tolist(), result.scores.tolist(), strict=True):
        share = score / largest
        stop = 0 if abs(share) >= STRONG else -1
        about = f'data-score="{score:+z.3g}" tabindex="{stop}" style="{_look(share)}"'
        pieces += [escape(text[last:start]), f"<span {about}>{escape(text[start:end])}</span>"]
        last = end
    chance = "over 0.999" if result.probability > 0.999 else f"{result.probability:.3f}"
    said = [f"<b>{escape(result.prediction)}</b>, with probability {chance}"]
    if "target" in asked:
        said.append(f"scores for {escape(result.target)}")
    if "faithfulness" in asked:
        r = result.faithfulness
        said.append(f"faithfulness {'undefined' if isnan(r) else f'{r:z.2f}'}")
    if not last:
        said.append("the text has no word")
    body = f'<div class="ms-record" dir="auto">{"".join(pieces)}{escape(text[last:])}</div>'
    heading = f"<p><bdi>{escape(str(id))}</bdi>: {'; '.join(said)}</p>"
    return f'<section class="ms-text">{heading}{body * bool(last)}</section>'


def _look(share: float) -> str:
    colour = f"{GREEN if share > 0 else RED}{round(255 * abs(share)):02x}"
    return f"background:{colour}{';color:#fff' * (share < -0.65)}"


def check_page(texts: int) -> None:
    """Refuse a page that no browser would open."""
    check_limit("reports", texts, "This page", "Explain the texts in parts.")


def page_file(file: str | PathLike[str]) -> Path:
    """The path, if a page can be written there and can replace nothing but another page."""
    path = Path(file).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UserError(f"The page cannot be written to {file}. Name a file that ends in .html.")
    return path
