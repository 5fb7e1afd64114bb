"""A link beside each table and figure, to files that are named for their place in the book."""

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from monosem.report.latex import LABEL
from monosem.report.page import LINKS

FOLDER = "downloads"
FORMATS = {"csv": "CSV", "tex": "LaTeX", "svg": "SVG", "txt": "Text"}


def slug(text: str) -> str:
    """Words as part of a file name."""
    return "-".join(re.findall("[a-z0-9]+", text.lower().replace("'", "")))[:80]


@dataclass
class Downloads:
    """The files of one page, by their paths in the book."""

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
