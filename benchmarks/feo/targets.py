"""FEO against its targets: three cohorts, three seeds, the binary task at `laptop` scale.

Run `python benchmarks/feo/targets.py [NHANES_FOLDER]`. It trains nine classifiers.
"""

import sys
from pathlib import Path

import pandas as pd
from interacting import write_study

from monosem.report.names import name
from monosem.report.spreadsheet import read_csv
from monosem.run.build import build_book
from monosem.run.start import Choices
from monosem.stats import as_chosen

RUNS = Path("runs/feo-targets")
CHAPTERS = ["10", "20", "30", "40", "50", "52", "57"]
# The last two only trim groups that no target reads.
CHANGES = ["repeats=3", "records.tasks=binary", "patients.binary.ood=1", "patients.checked=1"]


def measured(run: Path) -> pd.DataFrame:
    """A row for each seed, patient and metric, and a column for each explanation."""
    files = [*run.glob("tables/scores/*.csv"), *run.glob("tables/checks.csv")]
    scores = pd.concat(map(read_csv, files)).query("split == 'iid' and route != 'pullback'")
    scores = pd.concat([scores, as_chosen(scores, read_csv(run / "tables/feo_choice.csv"))])
    keys = {"index": ["metric", "seed", "patient"], "columns": ["method", "route"]}
    return scores.pivot(**keys, values="value")


def row(target: str, feo: pd.Series, bound: pd.Series | float, at_least: bool, rival: str = ""):
    """Both sides are means over the seeds. `seeds` counts those that meet the target alone."""
    margin = (feo - bound) * (1 if at_least else -1)
    figures = {"FEO": feo.mean(), "bound": pd.Series(bound).mean(), "met": margin.mean() >= 0}
    return {"target": target} | figures | {"seeds": int((margin >= 0).sum()), "rival": rival}


def targets(run: Path, interacting: bool) -> pd.DataFrame:
    """Means over test patients, except RIS, whose long tail calls for the median."""
    values = measured(run)
    means, faith = values.groupby(["metric", "seed"]).mean(), values.loc["faithfulness"]
    known = pd.concat(map(read_csv, run.glob("tables/methods/*.csv"))).query("whose == 'paper'")
    feo, papers = ("feo", "chosen"), [key for key in values if key[0] in set(known.method)]
    few = faith[faith["shapley", "input"].notna()].groupby("seed").mean()
    shapley, lookup = few["shapley", "input"], few["additive", "input"]
    if interacting:
        rivals = f"Shapley {shapley.mean():.3f}, lookup table {lookup.mean():.3f}"
        half = (shapley - lookup) / 2
        return pd.DataFrame(
            [row("Shortfall from Shapley", shapley - few[feo], half, False, rivals)]
        )

    def against_best(target: str, metric: str, higher: bool) -> dict:
        own = means.loc[metric]
        best = (own[papers].mean() * (1 if higher else -1)).idxmax()
        if metric == "faithfulness":
            return row(target, 1 - own[feo], (1 - own[best]) / 2, False, name(*best))
        return row(target, own[feo], own[best], higher, name(*best))

    ris, own = values.loc["ris"].groupby("seed").median(), means.loc["faithfulness"]
    ceiling = read_csv(run / "tables/attribution_checks.csv").query("split == 'iid'")
    context = f"lookup table {own['additive', 'input'].mean():.3f}, "
    context += f"noise ceiling {ceiling['noise ceiling'].mean():.3f}"
    return pd.DataFrame(
        [
            row("Faithfulness", own[feo], 0.85, True, context),
            row("Faithfulness, 98% of Shapley's", few[feo], 0.98 * shapley, True),
            against_best("Error, half the paper's best", "faithfulness", True),
            against_best("Deletion area", "deletion", False),
            against_best("Insertion area", "insertion", True),
            row("RIS", ris[feo], ris["occlusion", "input"], False, "Occlusion"),
            row("Gini", means.loc["gini"][feo], 0.6, True),
        ]
    )


if __name__ == "__main__":
    data = Path(sys.argv[1]) if sys.argv[1:] else None
    cohorts = {"nhanes": "nhanes", "simulated": "simulated", "interacting": str(write_study(RUNS))}
    for label, cohort in cohorts.items():
        interacting = label == "interacting"  # its one target needs no stability and no curves
        changes = CHANGES + ["attribution.neighbours=1"] * interacting
        choices = Choices(
            cohort, data if label == "nhanes" else None, "laptop", changes, RUNS / label
        )
        for chapter in CHAPTERS[: -1 if interacting else None]:
            build_book(choices, only=chapter)
        print(label, targets(choices.folder, interacting).round(3).to_string(index=False), sep="\n")
