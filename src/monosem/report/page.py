"""Pieces of a page. Text that comes from a cohort is escaped here, and so stays text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape, unescape
from importlib.resources import files
from itertools import count
from zlib import crc32

STYLE = files("monosem.report").joinpath("page.css").read_text()
_tab_sets = count()


@dataclass(frozen=True, repr=False)
class Html:
    """Markup that a cell shows. Of a restricted cohort, the book publishes no other output."""

    markup: str = ""
    role: str = "result"

    def __add__(self, other: "Html") -> "Html":
        return Html(self.markup + other.markup)

    def __repr__(self) -> str:
        return "<monosem output>"

    @property
    def block(self) -> str:
        """The markup in the element that styles it, and that keeps MathJax out."""
        return f'<div class="ms tex2jax_ignore mathjax_ignore">{self.markup}</div>'

    def _repr_html_(self) -> tuple[str, dict[str, str]]:
        # The style travels with each output, so that JupyterLab shows what the book does.
        return f"<style>{STYLE}</style>{self.block}", {"monosem": self.role}

    def document(self, title: str) -> str:
        """A page of its own."""
        head = f'<meta charset="utf-8"><title>{escape(title)}</title>'
        body = f"<h1>{escape(title)}</h1>{self._repr_html_()[0]}"
        look = "font-family: sans-serif; max-width: 60em; margin: auto"
        return f'<!doctype html><html lang="en">{head}<body style="{look}">{body}</body></html>'


def plain(markup: str) -> str:
    """The text of some markup."""
    return unescape(re.sub("<[^>]*>", "", markup.replace("<br>", "; ")))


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
    return Html((say(*said) if paragraphs else say(" ".join(said))).markup, "answer")


def headline(content: Html) -> Html:
    """What the front page leads with. The chapter's own page leaves it out."""
    return Html(content.markup, "headline")


def captioned(content: str, caption: str) -> Html:
    """Markup with a caption under it."""
    return Html(f"<figure>{content}<figcaption>{escape(caption)}</figcaption></figure>")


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
    return Html(f'<div class="ms-tabs">{"".join(parts)}</div>')
