"""The optimizers' training curves, and what a sweep of them found."""

import pandas as pd

from monosem.cohorts.disclosure import (
    count,
    publishable,
)
from monosem.report.figures import curves, figure
from monosem.report.names import name
from monosem.report.page import TOO_FEW, Html
from monosem.report.tables import number, table


def dynamics(training: pd.DataFrame, hue: str) -> Html:
    """The loss and its terms over the steps, with a colour for each level of `hue`."""
    shown = publishable(training)
    if shown.empty:
        return TOO_FEW
    sizes = shown.groupby("part", sort=False).n.first()
    people = " and ".join(f"{count(n)} {part}" for part, n in sizes.items()).replace(
        "train", "training"
    )
    caption = (
        f"The loss and its terms, on {people} patients. Lower is better in every panel. The MSE is "
        "relative to that of the best explanation that is the same for everybody."
    )
    return figure(curves(shown, "step", hue, style="part", log_y=["similarity"]), caption)


def standings_table(standings: pd.DataFrame, used: str) -> Html:
    """The candidates' terms and ranks, marking the one chosen and the one that the book uses."""
    shown = publishable(standings)
    notes = [
        ", ".join(["chosen"] * row.chosen + ["used in the book"] * (row.candidate == used))
        for row in shown.itertuples()
    ]
    ranks = [number(rank) if rank > 0 else "not ranked" for rank in shown["rank"]]
    frame = shown.drop(columns=["rank", "chosen", "n"]).rename(columns=name)
    people = "" if shown.empty else f"{count(shown.n.iloc[0])} "
    caption = f"After the last step, on {people}validation patients. Lower is better throughout."
    return table(frame.assign(**{"mean rank": ranks, "note": notes}), caption)


def choice(what: str, standings: pd.DataFrame, used: str) -> str:
    """A sentence on the chosen candidate, and on how it relates to the one that the book uses."""
    best = standings[standings.chosen].iloc[0]
    found = f"For {what}, the rule chooses {best.candidate}"
    if pd.isna(best["rank"]):
        found = f"For {what}, no candidate beats a constant; the nearest is {best.candidate}"
    relation = "which the book uses" if best.candidate == used else f"whereas the book uses {used}"
    return f"{found}, {relation}."
