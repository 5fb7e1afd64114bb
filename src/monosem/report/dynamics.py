"""The optimizers' training curves."""

import pandas as pd

from monosem.cohorts.disclosure import (
    count,
    publishable,
)
from monosem.report.figures import curves, figure
from monosem.report.page import TOO_FEW, Html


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
