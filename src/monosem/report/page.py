"""Pieces of a page, and the files that a reader can download beside them.

Text that comes from a cohort is escaped here, and so stays text.
"""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files
from pathlib import PurePath
from typing import Any, NamedTuple
from urllib.parse import quote
from zlib import crc32

import pandas as pd

from monosem.report.latex import LABEL
from monosem.report.names import NAMES, name

STYLE = files("monosem.report").joinpath("page.css").read_text()
LINKS = "<!-- files -->"
_tab_sets = itertools.count()
FOLDER = "downloads"
FORMATS = {"csv": "CSV", "tex": "LaTeX", "svg": "SVG", "txt": "Text"}


class Exhibit(ABC):
    """A table or a figure as data, from which its markup and its files are all written."""

    kind = "figure"

    @abstractmethod
    def markup(self, caption: str) -> str:
        """What the page shows."""

    @abstractmethod
    def files(self, caption: str) -> dict[str, str]:
        """What a reader can download, by suffix."""

    def shown(self, caption: str) -> "Html":
        """The exhibit over its caption, in which the book will link to its files."""
        below = f"<figcaption>{escape(caption)}{LINKS}</figcaption>"
        return Html(f"<figure>{self.markup(caption)}{below}</figure>", (Placed(self, caption),))


class Placed(NamedTuple):
    """An exhibit, and the place and label of each tab that it lies in."""

    exhibit: Exhibit
    caption: str
    tabs: tuple[tuple[int, str], ...] = ()

    def within(self, place: int, label: str) -> "Placed":
        """The same, inside one more tab."""
        return self._replace(tabs=((place, label), *self.tabs))


@dataclass(frozen=True, repr=False)
class Html:
    """Markup that a cell shows. Of a restricted cohort, the book publishes no other output."""

    markup: str = ""
    placed: tuple[Placed, ...] = ()
    role: str = "result"

    def __add__(self, other: "Html") -> "Html":
        return Html(self.markup + other.markup, self.placed + other.placed)

    def exhibits(self) -> list[dict[str, Any]]:
        """Each exhibit's files, and the words that may go into their name."""
        own, found = {word for name in NAMES.values() for word in name.split(", ")}, []
        for exhibit, caption, tabs in self.placed:
            # Away from the page, the caption has to say which tab this was.
            full = ". ".join([*(label for _, label in tabs if label not in caption), caption])
            # Any other label may be a name from the data, and those stay out of paths.
            words = [t if own.issuperset(t.split(", ")) else f"tab-{n + 1}" for n, t in tabs]
            found.append({"kind": exhibit.kind, "tabs": words, "files": exhibit.files(full)})
        return found

    def __repr__(self) -> str:
        return "<monosem output>"

    @property
    def block(self) -> str:
        """The markup in the element that styles it, and that keeps MathJax out."""
        return f'<div class="ms tex2jax_ignore mathjax_ignore">{self.markup}</div>'

    def _repr_html_(self) -> tuple[str, dict[str, Any]]:
        # The style travels with each output, so that JupyterLab shows what the book does.
        about = {"monosem": self.role, "exhibits": self.exhibits()}
        return f"<style>{STYLE}</style>{self.block}", about

    def document(self, title: str, style: str = "") -> str:
        """A page of its own, which needs no other file, has no script, and can load nothing."""
        policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
        return (
            '<!doctype html><html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            '<meta name="color-scheme" content="light dark">'
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
            f"<title>{escape(title)}</title><style>{STYLE}{style}</style>"
            f'<body class="ms-sheet"><main class="ms">{self.markup}</main></body></html>'
        )

    def titled(self, title: str) -> str:
        """The same, under a heading."""
        return (Html(f"<h1>{escape(title)}</h1>") + self).document(title)


def say(*paragraphs: str) -> Html:
    """Plain paragraphs."""
    return Html("".join(f"<p>{escape(text)}</p>" for text in paragraphs))


TOO_FEW = say("Too few people to show.")


def verbatim(text: str) -> Html:
    """Text with its line breaks."""
    return Html(f"<pre>{escape(text)}</pre>")


def answer(*sentences: str, paragraphs: bool = False) -> Html:
    """A chapter's computed answer. The book moves it to the top, and onto the front page."""
    said = list(filter(None, sentences))
    return Html((say(*said) if paragraphs else say(" ".join(said))).markup, role="answer")


def headline(content: Html) -> Html:
    """What the front page leads with. The chapter's own page leaves it out."""
    return Html(content.markup, role="headline")


def captioned(content: Html, caption: str) -> Html:
    """Something that has no files, with a caption under it."""
    return Html("<figure>") + content + Html(f"<figcaption>{escape(caption)}</figcaption></figure>")


def tabs(panels: Mapping[str, Html]) -> Html:
    """Variants in one place. They need no script."""
    if len(panels) == 1:
        return next(iter(panels.values()))
    # JupyterLab shows several notebooks in one document, so a count alone would repeat.
    name = f"ms-tabs-{next(_tab_sets)}-{crc32(''.join(p.markup for p in panels.values()).encode())}"
    parts = (
        f'<input type="radio" name="{name}" id="{name}-{i}"{" checked" * (i == 0)}>'
        f'<label for="{name}-{i}">{escape(str(label))}</label><div>{panel.markup}</div>'
        for i, (label, panel) in enumerate(panels.items())
    )
    placed = (
        one.within(place, str(label))
        for place, (label, panel) in enumerate(panels.items())
        for one in panel.placed
    )
    return Html(f'<div class="ms-tabs">{"".join(parts)}</div>', tuple(placed))


def by_split(tidy: pd.DataFrame, draw: Callable[[pd.DataFrame], Html]) -> Html:
    """A tab for each task and split."""
    return tabs({name(*at): draw(part) for at, part in tidy.groupby(["task", "split"], sort=False)})


def slug(text: str) -> str:
    """Words as part of a file name."""
    return "-".join(re.findall("[a-z0-9]+", text.lower().replace("'", "")))[:80]


@dataclass
class Downloads:
    """The files of one page, named for their place in the book, by their paths there."""

    page: str
    root: str = "../"  # the way from the page to the top of the book
    files: dict[str, str] = field(default_factory=dict)

    def linked(self, markup: str, exhibits: Iterable[Mapping[str, Any]], section: str) -> str:
        """An output with links to the files of its `Html.exhibits`, which are kept."""
        for exhibit in exhibits:
            kind, taken = exhibit["kind"], {PurePath(path).stem for path in self.files}
            words = [kind * (not slug(section).startswith(kind)), section, *exhibit["tabs"]]
            place = "_".join(filter(None, map(slug, words)))
            names = (place + f"_{n}" * (n > 1) for n in itertools.count(1))
            stem, files = next(name for name in names if name not in taken), dict(exhibit["files"])
            if kind == "table":
                files["tex"] = files["tex"].replace(
                    LABEL, rf"\label{{tab:{slug(self.page)}:{stem}}}"
                )
            markup = markup.replace(LINKS, self.offer(stem, files), 1)
        return markup

    def offer(self, stem: str, contents: dict[str, str]) -> str:
        """Links to new files, one for each suffix."""
        links = []
        for suffix, content in contents.items():
            path = f"{FOLDER}/{self.page}/{stem}.{suffix}"
            self.files[path] = content
            links.append(f'<a href="{self.root}{quote(path)}" download>{FORMATS[suffix]}</a>')
        return f' <span class="ms-files">{" ".join(links)}</span>'
