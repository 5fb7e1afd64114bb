"""A page's tables and figures as files of their own.

They are read back from the page's markup, so a file can hold nothing that the page does not show.
monosem wrote that markup and escaped all text in it, which is why patterns suffice to read it.
"""

import re
from html import unescape

from monosem.report import latex, svg
from monosem.report.latex import Row
from monosem.report.page import plain
from monosem.report.spreadsheet import rows_to_csv

NUMBER = r"(−?(?:\d{1,3}(?:,\d{3})+|\d+(?:\.\d+)?(?:e[−+]\d+)?)|undefined)"
# Cells of these shapes are split into columns of plain numbers, with these words in the header.
SHAPES = {
    NUMBER: [""],
    rf"{NUMBER} \[{NUMBER},\s{NUMBER}\]": ["", " low", " high"],
    rf"{NUMBER} \[{NUMBER},\s{NUMBER}\]; n = {NUMBER}": ["", " low", " high", " n"],
    rf"{NUMBER}\s±\s{NUMBER}": [" mean", " SD"],
    rf"{NUMBER}\s±\s{NUMBER}\s\({NUMBER}\)": [" mean", " SD", " median"],
}


def files(markup: str, caption: str, label: str, key: svg.Key = ()) -> dict[str, str]:
    """What a captioned piece of a page can be saved as, by suffix."""
    if "<table" in markup:
        head, body = map(_rows, markup.rpartition("</thead>")[::2])
        return {"csv": _csv(head, body), "tex": latex.table(head, body, caption, label)}
    if markup.startswith("<svg "):
        return {"svg": svg.chart(markup, key)}
    if markup.startswith('<div class="ms-gallery"'):
        return {"svg": svg.gallery(markup)}
    maps = "\n".join(_heatmaps(markup))
    return {"tex": f"% \\usepackage{{xcolor}}\n{maps}"} if maps else {}


def _rows(markup: str) -> list[Row]:
    cell = r'<t[hd](?: colspan="(\d+)")?[^>]*>(.*?)</t[hd]>'
    return [
        [(plain(text), int(span or 1)) for span, text in re.findall(cell, row, re.DOTALL)]
        for row in re.findall(r"<tr[^>]*>(.*?)</tr>", markup, re.DOTALL)
    ]


def _csv(head: list[Row], body: list[Row]) -> str:
    spread = [[text for text, span in row for _ in range(span)] for row in [*head, *body]]
    columns: list[list[str]] = []
    for column in zip(*spread, strict=False):
        title, cells = ", ".join(filter(None, column[: len(head)])), column[len(head) :]
        columns += _numeric(title, cells) or [[title, *cells]]
    return rows_to_csv(zip(*columns, strict=True))


def _numeric(title: str, cells: tuple[str, ...]) -> list[list[str]]:
    """Columns that a program reads as numbers, if all cells but words and bounds have one shape."""
    for shape, words in SHAPES.items():
        found = [(re.fullmatch(shape, cell), cell) for cell in cells]
        fits = [bool(match) for match, cell in found if re.match(r"[^<]*\d", cell)]
        if fits and all(fits):
            return [
                [title.removesuffix(" [95% CI]") + word]
                + [m[i].replace("−", "-").replace(",", "") if m else cell for m, cell in found]
                for i, word in enumerate(words, 1)
            ]
    return []


def _heatmaps(markup: str) -> list[str]:
    pieces = (
        r'<label[^>]*>(.*?)</label>|(?:<small>([^<]*)</small>)?<div class="ms-record">(.*?)</div>'
    )
    token = r'<span title="[^"]*"(?: style="background:#(\w{6})")?( data-strong)?>([^<]*)</span>'
    maps, route = [], ""
    for tab, method, spans in re.findall(pieces, markup, re.DOTALL):
        route = tab or route
        tokens = [(unescape(t), c or "ffffff", bool(d)) for c, d, t in re.findall(token, spans)]
        if tokens:
            maps.append(latex.heatmap(plain(", ".join(filter(None, [method, route]))), tokens))
    return maps
