"""The paper's claims, each with this run's effect, its interval and a verdict."""

import math
from collections.abc import Callable, Sequence
from html import escape

import numpy as np
import pandas as pd

from monosem.cohorts.disclosure import (
    count,
    enough,
)
from monosem.report.page import Html, captioned
from monosem.report.tables import interval
from monosem.stats import bootstrap_interval

RULE = (
    "Every effect is positive if the claim is right. A claim is supported if the effect and its "
    "95% interval lie above zero, contradicted if both lie below, and otherwise undecided."
)


def claim(
    source: str,
    statement: str,
    measure: str,
    effect: float = math.nan,
    bounds: tuple[float, float] = (math.nan, math.nan),
    n: int = 0,
) -> pd.DataFrame:
    """One row of the scorecard. With no effect, `measure` says why the claim was not tested."""
    row = {"source": source, "claim": statement, "measure": measure, "effect": effect}
    return pd.DataFrame([row | {"low": bounds[0], "high": bounds[1], "n": n}])


def resampled_claim(
    source: str,
    statement: str,
    measure: str,
    effect: Callable[[np.ndarray], float],
    classes: Sequence[int],
    seed: int,
) -> pd.DataFrame:
    """A claim whose effect is a function of some rows, with a bootstrap interval."""
    bounds = bootstrap_interval(effect, classes, seed)
    return claim(source, statement, measure, effect(np.arange(len(classes))), bounds, len(classes))


def with_verdicts(claims: pd.DataFrame) -> pd.DataFrame:
    """The claims under RULE. An effect among too few restricted people is withheld."""
    claims = claims.astype({"effect": float, "low": float, "high": float})
    claims.loc[~claims.n.map(enough), ["effect", "low", "high"]] = math.nan
    # A bootstrap interval of a biased statistic may lie to one side of its own effect.
    above, below = (claims.low > 0) & (claims.effect > 0), (claims.high < 0) & (claims.effect < 0)
    cases = [(above, "supported"), (below, "contradicted")]
    return claims.assign(verdict=pd.Series("undecided", claims.index).case_when(cases))


def scorecard(claims: pd.DataFrame, caption: str) -> Html:
    """A row for each claim, with its verdict in words and in colour."""
    rows = []
    for row in claims.itertuples():
        found = interval(row.effect, row.low, row.high)
        effect = (
            "–"
            if math.isnan(row.effect)
            else f"{found}<br><small>n = {escape(count(row.n))}</small>"
        )
        source = f" ({escape(row.source)})" if row.source else ""
        rows.append(
            f"<tr><td>{escape(row.claim)}{source}<br>"
            f"<small>{escape(row.measure)}</small></td><td>{effect}</td>"
            f'<td><b class="ms-{row.verdict}">{row.verdict}</b></td></tr>'
        )
    head = "<tr><th>The claim, and its measure</th><th>Effect [95% CI]</th><th>Verdict</th>"
    body = f"<thead>{head}</tr></thead><tbody>{''.join(rows)}</tbody>"
    return captioned(f'<div class="ms-scroll"><table class="ms-card">{body}</table></div>', caption)
