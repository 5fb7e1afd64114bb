"""The judge's choices against chance and against random highlights, and how the page shows them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from monosem.cohorts.disclosure import count
from monosem.judge.rounds import HIGHLIGHTS, RANDOM, WITH_TEXT, Round
from monosem.report.figures import figure, one_legend, palette, panels
from monosem.report.names import name
from monosem.report.page import TOO_FEW, Html, captioned, say, tabs, verbatim
from monosem.report.tables import number, p_value, table
from monosem.stats import ALPHA, Key, benjamini_hochberg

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


def _column_name(column: str, columns: Mapping[str, Key]) -> str:
    return name(*columns[column]) if column in columns else "No highlights"


def score_panels(scores: pd.DataFrame, columns: Mapping[str, Key], family: int) -> Html:
    """A tab for each experiment, with its accuracies drawn and tabulated."""
    drawn = {}
    for experiment, own in scores.groupby(["task", "split"], sort=False):
        methods = [_column_name(column, columns) for column in own.column]
        conditions = own.condition.map(name)
        fig, (ax,) = panels(1, height=2.8)
        places = pd.Series(range(len(own)), own.index)
        for condition, colour in palette(conditions).items():
            part = own[conditions == condition]
            arms = [part.accuracy - part.low, part.high - part.accuracy]
            look: dict[str, Any] = {"fmt": "o", "color": colour, "label": condition}
            ax.errorbar(part.accuracy, places[part.index], xerr=arms, **look)
        ax.axvline(own.chance.iloc[0], color="black", linestyle=":", label="Chance")
        ax.set_yticks(places, methods)
        ax.set(xlim=(-0.03, 1.03), ylim=(len(own) - 0.5, -0.5), xlabel="share of rounds right")
        one_legend(fig)
        cells = pd.DataFrame({"method": methods, "shown": conditions}).assign(
            right=own.right.astype(str) + " of " + own.rounds.astype(str),
            **{"95% interval": own.low.map(number) + " to " + own.high.map(number)},
            unparsed=own.unparsed,
            **{"cut short": own.cut},
            p=own.p.map(p_value),
            q=own.q.map(p_value),
        )
        drawn[name(*experiment)] = figure(
            fig,
            f"How often the judge found the first class, with exact 95% intervals, in "
            f"{own.rounds.iloc[0]} round(s) that hold {count(own.n.iloc[0])} patient(s) of "
            "each class.",
        ) + table(
            cells,
            f"One-sided binomial tests against a chance of {number(own.chance.iloc[0])}. The "
            f"family of q is the {family} tests of all experiments. An unparsed reply is wrong; "
            "one cut short by judge.answer_tokens still counts if it had named a group.",
        )
    return tabs(drawn) if drawn else TOO_FEW


def pair_table(tests: pd.DataFrame, columns: Mapping[str, Key], family: int) -> Html:
    """Each column's highlights against random ones."""
    cells = {
        "experiment": [name(*key) for key in zip(tests.task, tests.split, strict=True)],
        "method": [_column_name(column, columns) for column in tests.column],
        "rounds": tests.rounds,
        "method alone right": tests.wins,
        "random alone right": tests.losses,
        "p": tests.p.map(p_value),
        "q": tests.q.map(p_value),
    }
    caption = f"Exact two-sided McNemar tests, paired by round. The family of q is {family} tests."
    return table(pd.DataFrame(cells), caption)


def first_replies(
    answers: pd.DataFrame, plans: Mapping[Key, Sequence[Round]], columns: Mapping[str, Key]
) -> Html:
    """Fig. 36: the first round's replies. They may quote records, so only public ones come here."""
    shown = answers[(answers["round"] == 1) & answers.condition.isin([WITH_TEXT, HIGHLIGHTS])]
    drawn = {}
    for experiment, own in shown.groupby(["task", "split"], sort=False):
        replies = dict[str, Html]()
        for row in own.itertuples():
            read = "unparsed" if pd.isna(row.choice) else f"read as group {row.choice}"
            heading = say(f"{name(row.condition)} ({read}{', cut short' * row.cut}):")
            method = _column_name(row.column, columns)
            replies[method] = replies.get(method, Html()) + heading + verbatim(row.reply)
        key = ", ".join(f"group {i} is {c}" for i, c in enumerate(plans[experiment][0].classes, 1))
        caption = f"The judge's unchecked words in the first round. It was not told that {key}."
        drawn[name(*experiment)] = captioned(tabs(replies), caption)
    return tabs(drawn)
