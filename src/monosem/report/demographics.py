"""Fig. 1: age and sex by class."""

import pandas as pd
import seaborn as sns

from monosem.cohorts.study import Cohort
from monosem.report.figures import figure, one_legend, palette, panels
from monosem.report.page import Html, say
from monosem.report.tables import large_enough


def age_and_sex(counts: pd.DataFrame, cohort: Cohort, restricted: bool) -> Html:
    """The share of each class in each band of age, and of each sex."""
    shown = large_enough(counts, restricted)
    if shown.empty:
        return say("There is no age or sex to show: no such field, or too few people.")
    roles = [role for role in ("age", "sex") if role in set(shown.field)]
    fig, axes = panels(len(roles), 2)
    look = {"hue": "class", "hue_order": cohort.classes, "palette": palette(cohort.classes)}
    for ax, role in zip(axes, roles, strict=True):
        part = shown[shown.field == role].sort_values("level")
        levels = [f"{v:g}" if isinstance(v, float) else v for v in part.level]
        sns.barplot(part.assign(level=levels), x="level", y="share", ax=ax, **look)
        label = "age (years; five-year bands, by their start)" if role == "age" else role
        ax.set(xlabel=label, ylabel="share of the class")
    one_legend(fig)
    hidden = " Bars of fewer than 5 people are left out." * restricted
    return figure(fig, f"{cohort.name}: {len(cohort):,} people.{hidden}")
