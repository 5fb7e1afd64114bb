"""A page's chart or gallery as an SVG document, with the words that the page puts around it."""

import re
import textwrap
from collections.abc import Sequence
from html import escape

from monosem.report.page import plain

Key = Sequence[tuple[str, str]]  # a legend's colours, each with its escaped name
XML = '<?xml version="1.0" encoding="utf-8"?>\n'
TILE, GAP, LINE, LETTER = 120, 6, 11, 5  # points


def chart(markup: str, key: Key) -> str:
    """A matplotlib figure, and under it the legend that the page gives as text."""
    size = re.search(r'viewBox="0 0 (\S+) (\S+)"', markup)
    if not (key and size):
        return XML + markup
    width, height = map(float, size.groups())
    parts, x, y = [re.sub(r'="([\d.]+)pt"', r'="\1"', markup, count=2)], GAP, height + LINE
    for colour, label in key:
        room = LETTER * len(plain(label)) + 4 * GAP
        if x > GAP and x + room > width:
            x, y = GAP, y + LINE
        parts.append(f'<circle cx="{x + 3}" cy="{y - 3}" r="3" fill="{colour}"/>')
        parts.append(f'<text x="{x + 9}" y="{y}">{label}</text>')
        x += room
    return _document(parts, width, y + GAP)


def gallery(markup: str) -> str:
    """Rows of pictures, with their headings, labels and credits, as one SVG."""
    tile = r'<svg [^>]*(viewBox="[^"]*")[^>]*>(.*?)</svg><div>(.*?)</div>'
    rows = [(row.partition("</b>")[0], re.findall(tile, row)) for row in markup.split("<b>")[1:]]
    width = max([4, *(len(tiles) for _, tiles in rows)]) * (TILE + GAP)
    parts, y = [], 0

    def write(text: str, x: int, top: int, room: int, weight: str = "normal") -> int:
        lines = textwrap.wrap(plain(text), room // LETTER)
        for i, line in enumerate(lines, 1):
            at = f'x="{x}" y="{top + i * LINE}" font-weight="{weight}"'
            parts.append(f"<text {at}>{escape(line)}</text>")
        return top + len(lines) * LINE + GAP

    for heading, tiles in rows:
        y = top = write(heading, 0, y, width, "bold")
        for place, (view, drawn, label) in enumerate(tiles):
            x, linked = place * (TILE + GAP), drawn.replace("<image href", "<image xlink:href")
            box = f'x="{x}" y="{top}" width="{TILE}" height="{TILE}" {view}'
            parts.append(f"<svg {box}>{linked}</svg>")
            y = max(y, write(label, x, top + TILE, TILE))
    y = write(markup.partition("<small>")[2], 0, y, width)
    return _document(parts, width, y)


def _document(parts: list[str], width: float, height: float) -> str:
    return (
        f'{XML}<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
        f'width="{width}pt" height="{height}pt" viewBox="0 0 {width} {height}" font-size="9" '
        f'font-family="Arial, sans-serif"><rect width="100%" height="100%" fill="#fff"/>'
        f"{''.join(parts)}</svg>"
    )
