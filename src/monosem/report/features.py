"""An SAE's features on a page: projections, the browser, and one prediction traced through them."""

import json
from collections.abc import Sequence
from importlib.resources import files
from textwrap import shorten

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse

from monosem.cohorts.disclosure import HIDDEN, RULE, enough, rounded, share, splits_well
from monosem.cohorts.levels import Levels
from monosem.cohorts.study import SMALLEST_COUNT, Cohort
from monosem.report.figures import DIVERGING, figure, one_legend, palette, panels
from monosem.report.names import name, named
from monosem.report.page import Html, say
from monosem.report.tables import number, percent
from monosem.sae.naming import Evidence, Names
from monosem.sae.words import WordNames

BARS, EXAMPLES = 10, 4
CONTROLS = (
    '<input type="search" placeholder="Name or number" aria-label="Search features">'
    '<select aria-label="Order"><option value="purity">Purest first</option>'
    '<option value="effect">Largest effect first</option>'
    '<option value="weight">Most active first</option></select><output></output>'
    "<ol></ol><button>Show more</button><noscript>The browser needs JavaScript.</noscript>"
)
FEATURES, FIELDS = 12, 10
COLUMNS = (0.27, 0.43, 0.87, 0.97)  # where a field ends, a feature starts and ends, and the result


def projections(points: pd.DataFrame, classes: Sequence[str]) -> Html:
    """Fig. 2: patients in each variant's first two principal components, with class ellipses."""
    variants, colours = points.groupby("variant", sort=False), palette(classes)
    fig, axes = panels(variants.ngroups, 4, height=2.1)
    for ax, (variant, part) in zip(axes, variants, strict=True):
        for label, colour in colours.items():
            xy = part.loc[part["class"] == label, ["pc1", "pc2"]].to_numpy()
            if not RULE.holds:
                ax.scatter(xy[:, 0], xy[:, 1], s=5, color=colour, alpha=0.5, linewidths=0)
            if len(xy) >= 3 and enough(len(xy)):
                variances, directions = np.linalg.eigh(np.cov(xy.T))
                width, height = 2 * np.sqrt(variances.clip(min=0))
                angle = np.degrees(np.arctan2(*directions[::-1, 0]))
                look = {"fill": False, "edgecolor": colour, "linewidth": 1.5, "label": label}
                ax.add_patch(Ellipse(xy.mean(0), width, height, angle=angle, **look))
        ax.autoscale_view()
        ax.set(title=name(variant), xlabel="PC1", ylabel="PC2")
    one_legend(fig)
    dots = (
        f"People are not drawn, nor classes of fewer than {SMALLEST_COUNT}."
        if RULE.holds
        else "A dot is a patient."
    )
    caption = f"Mean feature activations of validation patients. {dots} Ellipses span one SD."
    return figure(fig, caption)


def recoveries(cosines: pd.DataFrame) -> Html:
    """How close each dictionary comes to each planted feature."""
    data, (fig, (ax,)) = named(cosines), panels(1, height=2.4)
    sns.boxplot(data, x="value", y="variant", color="#9ecae9", whis=(0, 100), linewidth=0.8, ax=ax)
    ax.set(xlabel="cosine with the closest direction found", ylabel=None, xlim=(0, 1.02))
    planted = cosines.groupby("variant").size().max()
    return figure(fig, f"Median, quartiles and range over the {planted} planted features.")


def feature_browser(
    features: pd.DataFrame,
    names: Names | WordNames,
    seen: Evidence,
    people: Cohort,
    levels: list[Levels],
) -> Html:
    """The features that fire on several of these people."""
    cards, nearest, on_words = [], names.nearest(people, levels), people.has_notes
    for row in features[features.fired >= SMALLEST_COUNT].itertuples():
        active, level = seen.inside[:, row.feature].numpy(), seen.level[:, row.feature].numpy()
        field = int(names.field[row.feature]) if isinstance(names, Names) else 0
        fired = active[active > 0]
        top = float(f"{1.1 * fired.mean() + 2.5 * fired.std():.2g}")  # a maximum is one person's
        counts = np.histogram(fired.clip(max=top), BARS, (0, top))[0].tolist()
        tested = row.described > 0 and splits_well(row.described, len(people))
        # For a feature that fires evenly, precision is the exact share of the described people.
        precision = f"precision {percent(row.precision)}, " * (not (RULE.holds or on_words))
        recall = percent(share(row.recall, row.described))
        named = f"Purity {number(row.purity)}, {precision}recall {recall}. "
        facts = (
            f"{named * tested}{percent(row.field_share)} of its activation is on "
            f"{'these words' if on_words else 'this field'}. "
            f"Where it fires, it adds {number(row.effect)} to the log-odds of {people.classes[-1]}."
        )
        if RULE.holds:
            examples = _top_levels(active, level, levels[field])
        elif on_words:
            examples = _top_people(active, people, np.array(levels[0].words)[level])
        else:
            cells = people.fields[field].wording + " " + people.values.iloc[:, field]
            examples = _top_people(active, people, cells.to_numpy())
        hint = f", nearest to “{nearest[row.feature]}”" * bool(names.diffuse[row.feature])
        card = {"id": row.feature, "name": row.name + hint, "facts": facts, "examples": examples}
        card["histogram"] = [(rounded(n) or None) if RULE.holds else n for n in counts]
        keys = {"purity": row.purity * tested, "effect": abs(row.effect), "weight": row.weight}
        cards.append(card | {key: float(f"{v:.3g}") for key, v in keys.items()} | {"top": top})
    if not cards:
        return say(f"No feature fires on {SMALLEST_COUNT} test patients.")
    data = json.dumps(cards, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    script = files("monosem.report").joinpath("browser.js").read_text(encoding="utf-8")
    return Html(
        f'<div class="ms-browser">{CONTROLS}<script type="application/json">{data}</script>'
        f"<script>{script}</script></div>"
    )


def _top_people(active: np.ndarray, people: Cohort, texts: np.ndarray) -> list[str]:
    return [
        f"{number(active[row])} on “{texts[row]}”, "
        f"patient {people.labels.index[row]} ({people.labels.iat[row]})"
        for row in np.argsort(-active, kind="stable")[:EXAMPLES]
    ]


def _top_levels(active: np.ndarray, level: np.ndarray, levels: Levels) -> list[str]:
    means = pd.Series(active).groupby(level).agg(mean="mean", fired=np.count_nonzero)
    shared = means[means.fired > HIDDEN].drop(-1, errors="ignore")
    return [
        f"{number(mean)} on average for {levels.name(own, own)}"
        for own, mean in shared["mean"].nlargest(EXAMPLES).items()
    ]


def trace_figure(
    scores: np.ndarray, person: Cohort, names: Sequence[str], target: int, change: float
) -> Html:
    """`scores` has fields against features. The largest are drawn, and the rest are pooled."""
    (record,), kind = person.records(), "word" if person.has_notes else "field"
    written = [record.text[s.start : s.value_end].strip() for s in record.spans[: len(scores)]]
    links = pd.DataFrame(scores, written, [f"{words} (#{i})" for i, words in enumerate(names)])
    links = links.groupby(level=0, sort=False).sum()  # a word may come several times
    top = links.sum().abs().nlargest(FEATURES).index
    own = _pooled(links[top], FIELDS, kind)
    totals = own.sum()
    totals["all other features"] = scores.sum() - totals.sum()
    totals["the SAE's error"] = change - scores.sum()
    fig, (ax,) = panels(1, height=4.2)
    fig.set_figwidth(8.5)
    ax.set(xlim=(0, 1), ylim=(1.03, -0.1))
    ax.set_axis_off()
    left, middle = np.linspace(0, 1, len(own) + 2)[1:-1], np.linspace(0, 1, len(totals))
    unit = max(totals.abs().max(), own.abs().max(axis=None)) or 1.0
    for y, (words, row) in zip(left, own.iterrows(), strict=True):
        ax.text(COLUMNS[0] - 0.005, y, shorten(words, 36, placeholder="…"), ha="right", va="center")
        for end, score in zip(middle, row, strict=False):
            _link(ax, COLUMNS[:2], (y, end), score / unit)
    for y, (words, score) in zip(middle, totals.items(), strict=True):
        ax.text(COLUMNS[1] + 0.005, y, words if len(words) < 48 else f"…{words[-46:]}", va="center")
        ax.text(COLUMNS[2] - 0.005, y, f"{score:+.2f}".replace("-", "−"), ha="right", va="center")
        _link(ax, COLUMNS[2:], (y, 0.5), score / unit)
    result = shorten(person.classes[target], 30, placeholder="…")
    ax.text(COLUMNS[3] + 0.005, 0.5, f"{result}: {number(change)}", rotation=90, va="center")
    for x, title, side in [(COLUMNS[0], kind.title(), "right"), (COLUMNS[1], "Feature", "left")]:
        ax.text(x, -0.07, title, ha=side, weight="bold")
    ax.text(1, -0.07, "Prediction", ha="right", weight="bold")
    caption = (
        f"A record of class {person.labels.iloc[0]}, predicted {person.classes[target]}. The "
        f"log-odds of that differ from the reference's by {number(change)}, and the numbers add up "
        "to it. A line's width is its score; green supports the prediction and red opposes it."
    )
    return figure(fig, caption)


def _pooled(links: pd.DataFrame, rows: int, kind: str) -> pd.DataFrame:
    order = np.argsort(-links.abs().sum(axis=1).to_numpy(), kind="stable")
    if len(links) <= rows + 1:
        return links.iloc[order]
    others = links.iloc[order[rows:]].sum().to_frame(f"all other {kind}s").T
    return pd.concat([links.iloc[order[:rows]], others])


def _link(ax: Axes, x: Sequence[float], y: Sequence[float], share: float) -> None:
    if abs(share) > 0.002:
        t = np.linspace(0, 1, 16)
        look = {"color": DIVERGING(float(share > 0)), "alpha": 0.75, "solid_capstyle": "butt"}
        path = x[0] + (x[1] - x[0]) * t, y[0] + (y[1] - y[0]) * t**2 * (3 - 2 * t)
        ax.plot(*path, linewidth=14 * abs(share), **look)
