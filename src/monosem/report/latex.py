"""Text, tables and heatmaps as LaTeX, in which a user's text stays text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

Row = Sequence[tuple[str, int]]  # each cell's text, and the columns that it spans
LABEL = r"\label{}"  # which the book fills in, once it has named the file
WRAP = 40  # characters, past which a column breaks its lines
LINE, PAGE = 80, 40  # about the characters in a line and the lines on a page

_GREEK = {c: unicodedata.name(c).split()[-1].lower() for c in "αβγδεζηθκμνξπρστφχψω"}
_MATHS = {c: f"\\{word}" for c, word in _GREEK.items()} | {"λ": r"\lambda", "Δ": r"\Delta"}
_MATHS |= {"−": "-", "±": r"\pm", "×": r"\times", "≥": r"\geq", "≤": r"\leq", "≈": r"\approx"}
_MATHS |= {"↑": r"\uparrow", "↓": r"\downarrow", "→": r"\rightarrow", "<": "<", ">": ">", "|": "|"}
_MATHS |= {chr(ord("₀") + digit): f"_{digit}" for digit in range(10)}
_ESCAPES = str.maketrans(
    {c: f"${maths}$" for c, maths in _MATHS.items()}
    | {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[]*"}  # after a row's end, these would be its options
    | {chr(code): " " for code in (*range(32), *range(127, 160))}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"`": r"\textasciigrave{}", '"': r"{\char34}", "\u00a0": "~"}
)


def escape(text: str) -> str:
    """Text that prints as it is. The book's own symbols need no more than pdfLaTeX."""
    return re.sub("-(?=-)", "-{}", text.translate(_ESCAPES))


def table(head: Sequence[Row], body: Sequence[Sequence[str]], caption: str) -> str:
    """A float no wider than the line, or a `longtable` if it would not fit on a page."""
    layout, height = _layout(body)
    title = rf"\caption{{{escape(caption)}}}{LABEL}"
    top = [r"\toprule", *map(_line, head), r"\midrule"]
    rest = [*(_line([(text, 1) for text in row]) for row in body), r"\bottomrule"]
    if height > PAGE:
        lines = [r"% \usepackage{array,booktabs,longtable}", r"{\footnotesize"]
        lines += [rf"\begin{{longtable}}{{{layout}}}", rf"{title}\\", *top, r"\endfirsthead"]
        lines += [*top, r"\endhead", *rest, r"\end{longtable}}"]
    else:
        lines = [
            r"% \usepackage{array,booktabs,graphicx}",
            r"\begin{table}\centering\footnotesize",
            title,
        ]
        lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        lines += [rf"\begin{{tabular}}{{{layout}}}", *top, *rest, r"\end{tabular}}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def _layout(rows: Sequence[Sequence[str]]) -> tuple[str, float]:
    """The columns' types, with long ones sharing what the others leave, and the lines in all."""
    sizes = [list(map(len, row)) for row in rows]
    widths = [max(column) for column in zip(*sizes, strict=True)]
    taken = sum(3 + width * (width <= WRAP) for width in widths)
    share = max(0.2, (1 - taken / LINE) / max(1, sum(width > WRAP for width in widths)))
    paragraph = rf">{{\raggedright\arraybackslash}}p{{{share:.2f}\linewidth}}"
    height = sum(1 + max(row) // (share * LINE) * (max(row) > WRAP) for row in sizes)
    return "".join(paragraph if width > WRAP else "l" for width in widths), height


def _line(row: Row) -> str:
    cells = (
        escape(text) if span == 1 else rf"\multicolumn{{{span}}}{{l}}{{{escape(text)}}}"
        for text, span in row
    )
    return " & ".join(cells) + r" \\"


def heatmap(title: str, tokens: Iterable[tuple[str, float, str, bool]]) -> str:
    """A paragraph of tokens, each with its score, its colour and whether that is a dark one."""
    boxes = (
        rf"\colorbox[HTML]{{{colour[1:].upper()}}}{{\strut\color{{{'white' if dark else 'black'}}}"
        rf"{escape(text)}}}\allowbreak"
        for text, _, colour, dark in tokens
    )
    opening = rf"{{\footnotesize\raggedright\fboxsep=0pt\noindent\textbf{{{escape(title)}}}\par"
    return "\n".join([opening, r"\noindent", *boxes, r"\par\medskip}"]) + "\n"
