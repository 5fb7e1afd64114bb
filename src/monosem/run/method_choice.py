"""Which explanation new people get."""

from dataclasses import dataclass

from monosem.errors import UserError
from monosem.report.names import name
from monosem.report.spreadsheet import read_csv
from monosem.report.tables import number
from monosem.run.current import Trial
from monosem.run.finished import FinishedRun

# The others are defined in notebooks, where a reader may change them, and score tokens.
METHODS = ("feo", "additive", "occlusion")


@dataclass(frozen=True)
class Choice:
    """A method, FEO's better route, and a sentence or two on how far the method can be trusted."""

    method: str
    feo_route: str
    about: str


def choose_method(run: FinishedRun, trial: Trial, method: str | None) -> Choice:
    """The method asked for, or else the most faithful of `METHODS` on the validation patients."""
    if method not in (None, *METHODS):
        raise UserError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    scores = read_csv(run.read("tables/validation_scores.csv"))
    own = (scores.seed == trial.seed) & (scores.task == trial.task)
    each = scores[own & (scores.metric == "faithfulness")].groupby(["method", "route"], sort=False)
    ranked = each.value.agg(["mean", "count"]).sort_values("mean", ascending=False, kind="stable")
    chosen = next(key for key in ranked.index if key[0] in ([method] if method else METHODS))
    mean, count = ranked.loc[chosen]
    about = (
        f"Explained by {_called(*chosen)}, whose faithfulness on {count:.0f} validation patients "
        f"is {number(mean)} (1 is perfect, and 0 is chance)."
    )
    if chosen != (best := ranked.index[0]):
        about += f" The book's default, {_called(*best)}, has {number(ranked['mean'].iloc[0])}."
    return Choice(chosen[0], next(route for m, route in ranked.index if m == "feo"), about)


def _called(method: str, route: str) -> str:
    return name(method) if route == "input" else f"{name(method)} ({name(route)})"
