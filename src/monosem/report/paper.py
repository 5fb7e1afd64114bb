"""The figures that the paper reports. They are read from one file, and always marked."""

from importlib.resources import files

import pandas as pd

from monosem.report.page import Html, say
from monosem.report.tables import table, wide


def figures(source: str) -> pd.DataFrame:
    """What one of the paper's tables or sections reports."""
    with files("monosem.report").joinpath("paper.csv").open() as file:
        return pd.read_csv(file).query("source == @source")


def reported(source: str, rows: list[str], columns: list[str], what: str) -> Html:
    """One of the paper's sets of figures, as a table that says whose they are."""
    shown = table(wide(figures(source), rows, columns), f"The paper's figures ({source}): {what}")
    return say("Reported by the paper, and not computed by this run:") + shown
