"""Figures that compare sparse autoencoders."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.patches import Ellipse

from monosem.cohorts.disclosure import RULE, enough
from monosem.cohorts.study import SMALLEST_COUNT
from monosem.report.figures import figure, one_legend, palette, panels
from monosem.report.names import name, named
from monosem.report.page import Html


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
