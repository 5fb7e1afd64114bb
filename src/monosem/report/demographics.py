"""Fig. 1: age and sex by class."""

import pandas as pd
import seaborn as sns

from monosem.cohorts.disclosure import HIDDEN, RULE, count
from monosem.cohorts.study import Cohort
from monosem.report.figures import figure, one_legend, palette, panels
from monosem.report.page import Html, say


def age_and_sex(counts: pd.DataFrame, cohort: Cohort) -> Html:
    """The share of each class in each band of age, and of each sex."""
    shown = counts[counts.n > HIDDEN] if RULE.holds else counts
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
    hidden = " The counts are rounded, and the smallest bars are left out." * RULE.holds
    return figure(fig, f"{cohort.name}: {count(len(cohort))} people.{hidden}")
