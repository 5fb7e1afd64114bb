"""The feature browser: a searchable list that needs no network."""

import json
from importlib.resources import files

import numpy as np
import pandas as pd

from monosem.cohorts.disclosure import (
    RULE,
    enough,
    rounded,
    share,
)
from monosem.cohorts.levels import Levels
from monosem.cohorts.study import SMALLEST_COUNT, Cohort
from monosem.report.page import Html, say
from monosem.report.tables import number, percent
from monosem.sae.purity import Evidence, Names

BARS, EXAMPLES = 10, 4
CONTROLS = (
    '<input type="search" placeholder="Name or number" aria-label="Search features">'
    '<select aria-label="Order"><option value="purity">Purest first</option>'
    '<option value="effect">Largest effect first</option>'
    '<option value="weight">Most active first</option></select><output></output>'
    "<ol></ol><button>Show more</button><noscript>The browser needs JavaScript.</noscript>"
)


def feature_browser(
    features: pd.DataFrame,
    names: Names,
    seen: Evidence,
    people: Cohort,
    levels: list[Levels],
) -> Html:
    """The features that fire on several of these people."""
    cards, nearest = [], names.nearest(people, levels)
    for row in features[features.fired >= SMALLEST_COUNT].itertuples():
        active, field = seen.inside[:, row.feature].numpy(), int(names.field[row.feature])
        fired = active[active > 0]
        top = float(f"{1.1 * fired.mean() + 2.5 * fired.std():.2g}")  # a maximum is one person's
        counts = np.histogram(fired.clip(max=top), BARS, (0, top))[0].tolist()
        tested = row.described > 0 and enough(row.hits)
        named = (
            f"Purity {number(row.purity)}, precision {percent(row.precision)}, "
            f"recall {percent(share(row.recall, row.described))}. "
        )
        facts = (
            f"{named * tested}{percent(row.field_share)} of its activation is on this field. "
            f"Where it fires, it adds {number(row.effect)} to the log-odds of {people.classes[-1]}."
        )
        if RULE.holds:
            examples = _top_levels(active, seen.level[:, row.feature].numpy(), levels[field])
        else:
            examples = _top_people(active, people, field)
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


def _top_people(active: np.ndarray, people: Cohort, field: int) -> list[str]:
    wording = people.fields[field].wording
    return [
        f"{number(active[row])} on “{wording} {people.values.iat[row, field]}”, "
        f"patient {people.labels.index[row]} ({people.labels.iat[row]})"
        for row in np.argsort(-active, kind="stable")[:EXAMPLES]
    ]


def _top_levels(active: np.ndarray, level: np.ndarray, levels: Levels) -> list[str]:
    means = pd.Series(active).groupby(level).agg(mean="mean", fired=np.count_nonzero)
    shared = means[means.fired >= SMALLEST_COUNT].drop(-1, errors="ignore")
    return [
        f"{number(mean)} on average for {levels.name(own, own)}"
        for own, mean in shared["mean"].nlargest(EXAMPLES).items()
    ]
