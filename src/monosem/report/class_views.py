"""A tab for each class and route, which says why a view is absent where it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from monosem.cohorts.disclosure import count, enough
from monosem.report.names import name
from monosem.report.page import Html, say, tabs

CLASS = ["task", "class"]


@dataclass(frozen=True)
class ClassViews:
    """Each class's count `n` of correctly classified patients, and the fewest that are shown."""

    sizes: pd.DataFrame
    fewest: int

    def tabs(
        self,
        tidy: pd.DataFrame,
        draw: Callable[[pd.DataFrame, str], Html],
        if_empty: str,
        routes: Sequence[str] = ("position", "sae"),
    ) -> Html:
        """`draw` is given one class and route, with each method's name as `panel`, and who it is.

        The random control stands beside every route, and the other input methods with no SAE.
        """
        tidy, tasks = tidy.assign(panel=tidy.method.map(name)), dict[str, dict[str, Html]]()
        side = tidy.route.replace("input", "position")
        for task, label, n in self.sizes[[*CLASS, "n"]].itertuples(index=False):
            own = (tidy.task == task) & (tidy["class"] == label)
            if n < self.fewest or not enough(n):
                view = say(
                    "No view: too few test patients of this class were explained and correctly "
                    "classified."
                )
            elif not own.any():
                view = say(f"No view. {if_empty}")
            else:
                whom = f"{count(n)} correctly classified test patients of {label}"
                parts = {r: tidy[own & ((side == r) | (tidy.method == "random"))] for r in routes}
                view = tabs({name(route): draw(part, whom) for route, part in parts.items()})
            tasks.setdefault(name(task), {})[label] = view
        return tabs({task: tabs(classes) for task, classes in tasks.items()})
