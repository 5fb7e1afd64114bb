"""The judge's choices against chance, and against its choices on random highlights."""

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from monosem.report.judge.rounds import HIGHLIGHTS, RANDOM
from monosem.stats import ALPHA, benjamini_hochberg

COLUMN = ["task", "split", "column"]


def _marked(answers: pd.DataFrame) -> pd.DataFrame:
    """An unread reply is wrong: dropping it would let a judge skip the hard rounds."""
    return answers.assign(right=(answers.choice == answers.control).fillna(False).astype(bool))


def against_chance(answers: pd.DataFrame) -> pd.DataFrame:
    """The share of rounds right, its Clopper–Pearson interval and a one-sided binomial test.

    `n` is the patients of each class behind a row. All the rows are one family.
    """
    grouped = _marked(answers).assign(unparsed=answers.choice.isna(), chance=1 / answers.groups)
    scores = grouped.groupby([*COLUMN, "condition"], sort=False).agg(
        n=("patients", "sum"),
        rounds=("right", "size"),
        right=("right", "sum"),
        unparsed=("unparsed", "sum"),
        cut=("cut", "sum"),
        chance=("chance", "first"),
    )
    counts = list(zip(scores.right, scores.rounds, scores.chance, strict=True))
    scores["accuracy"] = scores.right / scores.rounds
    scores[["low", "high"]] = [binomtest(*count).proportion_ci(1 - ALPHA) for count in counts]
    scores["p"] = [binomtest(*count, alternative="greater").pvalue for count in counts]
    return scores.assign(q=benjamini_hochberg(scores.p)).reset_index()


def totals(scores: pd.DataFrame) -> pd.DataFrame:
    """Each condition's counts over experiments and columns. They share patients: no test fits."""
    counts = ["right", "rounds", "unparsed"]
    return scores.groupby("condition", sort=False, as_index=False)[counts].sum()


def gains(answers: pd.DataFrame, column: str, against: str) -> np.ndarray:
    """For each round of one experiment: 1 if only `column`'s highlights led right, −1 if not."""
    alone = _marked(answers[answers.condition == HIGHLIGHTS])
    right = alone.pivot(index="round", columns="column", values="right").astype(int)
    return (right[column] - right[against]).to_numpy()


def against_random(answers: pd.DataFrame) -> pd.DataFrame:
    """McNemar's exact two-sided test of each column's highlights against random ones."""
    rounds = _marked(answers).set_index([*COLUMN, "round"])
    real, random = (rounds[rounds.condition == condition] for condition in (HIGHLIGHTS, RANDOM))
    control = random.right.reindex(real.index)
    pairs = real.assign(wins=real.right & ~control, losses=control & ~real.right)
    tests = pairs.groupby(COLUMN, sort=False).agg(
        n=("patients", "sum"),
        rounds=("wins", "size"),
        wins=("wins", "sum"),
        losses=("losses", "sum"),
    )
    tests["p"] = [
        binomtest(wins, wins + losses).pvalue if wins + losses else 1.0
        for wins, losses in zip(tests.wins, tests.losses, strict=True)
    ]
    return tests.assign(q=benjamini_hochberg(tests.p)).reset_index()
