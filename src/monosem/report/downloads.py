"""A link beside each table and figure, to files that are named for their place in the book."""

import re
from dataclasses import dataclass, field
from itertools import count
from urllib.parse import quote

from monosem.report import standalone
from monosem.report.names import NAMES
from monosem.report.page import plain
from monosem.report.svg import Key

FOLDER = "downloads"
FORMATS = {"csv": "CSV", "tex": "LaTeX", "svg": "SVG", "txt": "Text"}
_PIECES = re.compile(
    r"<figure>(?P<content>.*?)<figcaption>(?P<caption>[^<]*)</figcaption></figure>"
    r'|<label for="ms-tabs-[^"]*-(?P<place>\d+)">(?P<label>[^<]*)</label>|<div\b|</div>',
    re.DOTALL,
)
_KEY = re.compile(r'<span style="color: (#\w+)">●</span> ([^<]*)')  # of `maps.colour_key`
_OWN_WORDS = {word for name in NAMES.values() for word in name.split(", ")}


def slug(text: str) -> str:
    """Words as part of a file name."""
    return "-".join(re.findall("[a-z0-9]+", text.lower().replace("'", "")))[:80]


@dataclass
class Downloads:
    """The files of one page, by their paths in the book."""

    page: str
    root: str = "../"  # the way from the page to the top of the book
    files: dict[str, str] = field(default_factory=dict)

    def linked(self, markup: str, section: str) -> str:
        """An output with its links. Its files are kept."""
        depth, tabs = 0, dict[int, tuple[str, str]]()  # the open tabs, by their panels' depths
        key = _KEY.findall(markup)

        def visit(piece: re.Match[str]) -> str:
            nonlocal depth
            if piece["caption"] is not None:
                links = self._figure(piece, section, [*tabs.values()], key)
                return piece[0].replace("</figcaption>", f"{links}</figcaption>")
            if piece["place"]:
                label = plain(piece["label"])
                # Any other label may be a name from the data, and those stay out of paths.
                own = _OWN_WORDS.issuperset(label.split(", "))
                tabs[depth] = label, slug(label) if own else f"tab-{int(piece['place']) + 1}"
            elif piece[0] == "</div>":
                depth -= 1
                tabs.pop(depth, None)
            else:
                depth += 1
            return piece[0]

        return _PIECES.sub(visit, markup)

    def offer(self, stem: str, contents: dict[str, str]) -> str:
        """Links to new files, one for each suffix."""
        links = []
        for suffix, content in contents.items():
            path = f"{FOLDER}/{self.page}/{stem}.{suffix}"
            self.files[path] = content
            links.append(f'<a href="{self.root}{quote(path)}" download>{FORMATS[suffix]}</a>')
        return f' <span class="ms-files">{" ".join(links)}</span>' if links else ""

    def _figure(
        self, piece: re.Match[str], section: str, tabs: list[tuple[str, str]], key: Key
    ) -> str:
        content, caption = piece["content"], plain(piece["caption"])
        kind = "table" if "<table" in content else "figure"
        words = [kind * (not slug(section).startswith(kind)), slug(section)]
        place = "_".join(filter(None, [*words, *(word for _, word in tabs)]))
        taken = {path.rpartition("/")[2].rpartition(".")[0] for path in self.files}
        stem = next(name for n in count(1) if (name := place + f"_{n}" * (n > 1)) not in taken)
        # Away from the page, the caption has to say which tab this was.
        told = [label for label, _ in tabs if label not in caption]
        full = ". ".join([*told, caption])
        return self.offer(stem, standalone.files(content, full, f"{slug(self.page)}:{stem}", key))
