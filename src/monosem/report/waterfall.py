"""A waterfall in plain HTML, which follows the page's width and colours."""

from collections.abc import Sequence
from html import escape
from itertools import accumulate

from monosem.report.page import Html

Step = tuple[str, float]


def signed(value: float, plus: str = "+") -> str:
    """Log-odds, all to the same place so that a reader can add them."""
    return f"{plus * (round(value, 2) > 0)}{value:z.2f}".replace("-", "−")


def waterfall(start: Step, steps: Sequence[Step], end: str) -> Html:
    """Bars that lead from a starting level, each from where the last one ended."""
    levels = list(accumulate((change for _, change in steps), initial=start[1]))
    low, high = min(0, *levels), max(0, *levels)

    def place(level: float) -> float:
        return 1 + 98 * (level - low) / (high - low or 1)

    def row(label: str, kind: str, a: float, b: float, text: str) -> str:
        bar = f"left:{place(min(a, b)):.2f}%;width:{abs(place(b) - place(a)):.2f}%"
        track = f'<div><u style="left:{place(0):.2f}%"></u><i style="{bar}"></i></div>'
        cells = f'<th scope="row">{escape(label)}</th><td>{track}</td><td>{text}</td>'
        return f'<tr class="ms-{kind}">{cells}</tr>'

    rows = [row(start[0], "level", levels[0], levels[0], signed(levels[0], ""))]
    for (label, change), level in zip(steps, levels, strict=False):
        rows.append(
            row(label, "up" if change > 0 else "down", level, level + change, signed(change))
        )
    rows.append(row(end, "level", levels[-1], levels[-1], signed(levels[-1], "")))
    return Html(f'<table class="ms-waterfall">{"".join(rows)}</table>')
