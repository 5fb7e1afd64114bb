"""The optimizers' training curves."""

import pandas as pd

from monosem.report.figures import curves, figure
from monosem.report.page import TOO_FEW, Html
from monosem.report.tables import large_enough


def dynamics(training: pd.DataFrame, hue: str, restricted: bool) -> Html:
    """The loss and its terms over the steps, with a colour for each level of `hue`."""
    shown = large_enough(training, restricted)
    if shown.empty:
        return TOO_FEW
    sizes = shown.groupby("part", sort=False).n.first()
    people = " and ".join(f"{n} {part}" for part, n in sizes.items()).replace("train", "training")
    caption = (
        f"The loss and its terms, on {people} patients. Lower is better in every panel. The MSE is "
        "relative to that of the best explanation that is the same for everybody."
    )
    return figure(curves(shown, "step", hue, style="part", log_y=["similarity"]), caption)
