"""The paper's claims and figures, this run's verdict on each, and the front page."""

import math
from collections.abc import Callable, Iterable, Sequence
from html import escape
from importlib.resources import files

import numpy as np
import pandas as pd

from monosem.cohorts.disclosure import enough
from monosem.report.names import name
from monosem.report.page import Html, say
from monosem.report.tables import Table, counted, interval, table, wide
from monosem.stats import Key, bootstrap_interval, paired_test

VERDICTS = (
    "Every effect is positive if the claim is right. A claim is supported if the effect and its "
    "95% interval lie above zero, contradicted if both lie below, and otherwise undecided."
)
WORDS = {"stability": "Stability", "gini": "Gini over fields", "faithfulness": "Faithfulness"}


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
    """The claims with their verdicts. An effect among too few restricted people is withheld."""
    claims = claims.astype({"effect": float, "low": float, "high": float})
    claims.loc[~claims.n.map(enough), ["effect", "low", "high"]] = math.nan
    # A bootstrap interval of a biased statistic may lie to one side of its own effect.
    above, below = (claims.low > 0) & (claims.effect > 0), (claims.high < 0) & (claims.effect < 0)
    cases = [(above, "supported"), (below, "contradicted")]
    return claims.assign(verdict=pd.Series("undecided", claims.index).case_when(cases))


class Scorecard(Table):
    """Rows of a claim, its measure, its effect, n and its verdict, which is in colour too."""

    def markup(self, caption: str) -> str:
        rows = []
        for row in self.rows:
            claim, measure, effect, n, verdict = (escape(str(cell)) for cell in row)
            rows.append(
                f"<tr><td>{claim}<br><small>{measure}</small></td>"
                f"<td>{effect}{f'<br><small>n = {n}</small>' * bool(n)}</td>"
                f'<td><b class="ms-{verdict}">{verdict}</b></td></tr>'
            )
        head = "<tr><th>The claim, and its measure</th><th>Effect [95% CI]</th><th>Verdict</th>"
        body = f"<thead>{head}</tr></thead><tbody>{''.join(rows)}</tbody>"
        return f'<div class="ms-scroll"><table class="ms-card">{body}</table></div>'


def scorecard(claims: pd.DataFrame, caption: str) -> Html:
    """A row for each claim."""
    rows = []
    for row in claims.itertuples():
        found = interval(row.effect, row.low, row.high), counted(row.n)
        said = row.claim + f" ({row.source})" * bool(row.source)
        rows.append(
            [said, row.measure, *(("–", "") if math.isnan(row.effect) else found), row.verdict]
        )
    columns = ["Claim", "Measure", "Effect [95% CI]", "n", "Verdict"]
    return Scorecard([(column,) for column in columns], rows).shown(caption)


def paired_claim(
    tested: pd.DataFrame,
    measure: str,
    source: str,
    statement: str,
    first: Sequence[Key],
    second: Sequence[Key],
    task: str = "binary",
    split: str = "iid",
) -> pd.DataFrame:
    """That `first` is above `second`. Several explanations count as each patient's mean."""
    if (task, split) not in tested.index:
        return claim(source, statement, "Not tested: this run has no such task or split")
    own = tested.loc[task, split][measure]
    if lacking := [key for key in [*first, *second] if key not in own.index]:
        return claim(source, statement, f"Not tested: this run has no {name(lacking[0][0])}")
    sides = (pd.concat([own[key] for key in keys], axis=1) for keys in (first, second))
    test = paired_test(*(side.mean(axis=1, skipna=False) for side in sides))
    words = f"{WORDS[measure]}: {_side(first)} minus {_side(second)}"
    interval = test["low"], test["high"]
    return claim(source, statement, words, test["difference"], interval, int(test["n"]))


def _side(keys: Sequence[Key]) -> str:
    method, route = keys[0]
    return f"{name(method) if len(keys) == 1 else 'their mean'} ({name(route)})"


def finding(lead: str, detail: str, page: str, section: str) -> str:
    """One line of the list, whose lead is a link to the evidence."""
    address = f"notebooks/{page}.html#{section}"
    return f'<li><a href="{escape(address)}">{escape(lead)}</a> {escape(detail)}</li>'


def front_page(data: str, about: str, findings: Iterable[str], limits: Sequence[str]) -> Html:
    """The findings between their data and their limits."""
    items = "".join(f"<li>{escape(limit)}</li>" for limit in limits)
    return Html(
        f'<p>{escape(data)}</p><ol class="ms-findings">{"".join(findings)}</ol>'
        f'<div class="ms-doubts"><b>How far to believe it</b><ul>{items}</ul></div>'
        f"<details open><summary>The people and the label</summary>{say(about).markup}</details>"
    )


def paper_figures(source: str) -> pd.DataFrame:
    """What one of the paper's tables or sections reports."""
    with files("monosem.report").joinpath("paper.csv").open() as file:
        return pd.read_csv(file).query("source == @source")


def reported(source: str, rows: list[str], columns: list[str], what: str) -> Html:
    """One of the paper's sets of figures, as a table that says whose they are."""
    shown = table(
        wide(paper_figures(source), rows, columns), f"The paper's figures ({source}): {what}"
    )
    return say("Reported by the paper, and not computed by this run:") + shown
