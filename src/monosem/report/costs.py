"""What explanations cost, in passes of the classifier."""

from typing import Any

import numpy as np
import pandas as pd

from monosem.cohorts.disclosure import (
    count,
    publishable,
)
from monosem.report.figures import figure, log_axis, one_legend, palette, panels
from monosem.report.names import in_method_order, name
from monosem.report.page import Html, say

MARKERS = {"position": "o", "sae": "^", "input": "s"}


def cost_figure(costs: pd.DataFrame) -> Html:
    """Faithfulness against `passes` a patient, and the total with the `training` passes."""
    costs = in_method_order(publishable(costs)).dropna(subset="mean")
    if costs.empty:
        return say("No figure: the people are too few, or faithfulness is undefined.")
    fig, (each, total) = panels(2, height=4.2)
    colours, patients = palette(map(name, costs.method)), np.geomspace(1, 1e4)
    for (method, route), own in costs.groupby(["method", "route"], sort=False):
        look: dict[str, Any] = {"color": colours[name(method)], "label": name(method)}
        size = 11 if method == "feo" else 5  # the lookup table may lie on top of it
        each.plot(own.passes, own["mean"], marker=MARKERS[route], markersize=size, **look)
        if method in ("feo", "occlusion", "shapley"):
            total.plot(patients, own.training.max() + patients * own.passes.max(), **look)
    each.set(xlabel="passes a patient", ylabel="faithfulness")
    total.set(xlabel="patients explained", ylabel="passes in all, with training")
    for ax, which in [(each, "x"), (total, "x"), (total, "y")]:
        log_axis(ax, which)
    one_legend(fig)
    caption = (
        f"Left: mean faithfulness on the {count(costs.n.max())} test patients who have Shapley "
        "values. A triangle is with the SAE, and the line joins growing numbers of permutations. "
        "Right: FEO breaks even where the lines cross."
    )
    return figure(fig, caption)
