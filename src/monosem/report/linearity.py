"""What the cohort maps found, in a table and in words."""

import pandas as pd

from monosem.report.class_views import CLASS
from monosem.report.names import PAPERS, name
from monosem.report.page import Html
from monosem.report.tables import table, wide

MEASURES = {
    "pc1_share": "PC1 share",
    "layout_linearity": "Layout linearity",
    "off_diagonal": "Off-diagonal",
}
MERGED = ("average", "teo", "teo_umap", "deo")
CHANCE = "The random control may reach as high a share, so read them beside its table."
LISTED = 3  # subgroups that a sentence names


def linearity_table(checks: pd.DataFrame, whom: str) -> Html:
    """Methods against the measures of linearity."""
    spread = wide(checks.assign(measure=checks.metric.map(MEASURES)), ["method"], "measure")
    caption = f"Over {whom}. More linear is higher, but lower for the off-diagonal."
    return table(spread[[title for title in MEASURES.values() if title in spread]], caption)


def leading_subgroups(shares: pd.DataFrame) -> str:
    """The subgroups with the highest share in each class, for one method."""
    found = []
    for label, part in shares[shares.value > 0].groupby("class", sort=False):
        top = part.subgroup[part.value == part.value.max()].tolist()
        others = f" and {len(top) - LISTED} more" if len(top) > LISTED else ""
        found.append(f"for {label}, {', '.join(top[:LISTED])}{others}")
    if not found:
        return ""
    method = name(shares.method.iloc[0])
    return f"By {method}, these subgroups have the highest share: {'; '.join(found)}. " + CHANCE


def linearity_verdict(checks: pd.DataFrame) -> str:
    """In how many classes TEO-UMAP is the more linear, against each rival with the SAE."""
    own = checks[(checks.route == "sae") | (checks.method == "random")].dropna(subset="value")
    values = own[own.metric == "pc1_share"].pivot(index=CLASS, columns="method", values="value")
    if not {"teo_umap", "teo", "random"} <= set(values):
        return "No class has enough correctly classified patients to be mapped."
    values = values.dropna(subset="teo_umap")
    methods = values.filter([method for method in PAPERS if method not in MERGED]).max(axis=1)
    rivals = {"the best method": methods, "TEO": values.teo, "the control": values.random}
    wins = {rival: int((values.teo_umap > other).sum()) for rival, other in rivals.items()}
    fewest, classes = min(wins.values()), len(values)
    counts = ", ".join(f"than {rival} in {won}" for rival, won in wins.items())
    support = "holds" if fewest == classes else "does not hold throughout"
    support = "does not hold" if 2 * fewest <= classes else support
    caution = " An explanation that is the same for everybody would pass it too."
    return (
        f"Of {classes} mapped classes, TEO-UMAP has a higher PC1 share {counts}. So the idea that "
        f"the constraint gives the most linear space {support}.{caution * (fewest == classes)} "
        "The scorecard tests the paper's wider claim, about all its optimizers."
    )
