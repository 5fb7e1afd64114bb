"""Who is shown to the judge, in which order, and under which conditions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from monosem.attribution.explanations import Explanations, Key
from monosem.cohorts.study import Cohort
from monosem.cohorts.text import Record
from monosem.progress import progress
from monosem.report.export import highlighted, highlighted_at_random
from monosem.report.judge.endpoint import Reply
from monosem.report.judge.prompts import Shown, chosen_group, judge_prompt, passages, token_bound
from monosem.report.judge.settings import JudgeSettings
from monosem.seeds import generator

WITH_TEXT, HIGHLIGHTS, RANDOM = "highlights_with_text", "highlights_only", "random_highlights"
TEXT = "text_only"
NO_COLUMN = "none"  # the text alone is the same for every column, so it is asked once
View = tuple[str, str]  # column and condition


class LeftOut(Exception):
    """An experiment that cannot be put to the judge. The message is fit for a shared page."""


@dataclass(frozen=True)
class Round:
    """The same patients in the same order, under every condition."""

    classes: tuple[str, ...]  # of group 1, group 2 and so on
    control: int  # the number of the first class's group: the right answer
    patients: tuple[tuple[str, ...], ...]
    prompts: dict[View, str]


def plan_rounds(
    explained: Explanations,
    people: Cohort,
    columns: Mapping[str, Key],
    settings: JudgeSettings,
    seed: int,
) -> list[Round]:
    """Rounds that share no patient, each with as many whole patients as the context allows."""
    people = people.select(list(explained.patients))
    members = {c: people.labels.index[people.labels == c].tolist() for c in people.classes}
    smallest = min(map(len, members.values()))
    if not smallest:
        raise LeftOut("one of its classes has no test patient")
    views = {
        explained.patients[row]: _views(record, explained, row, columns, seed)
        for row, record in enumerate(people.records())
    }

    def one_round(number: int, size: int) -> Round:
        # Orders are drawn afresh and not balanced, so a blind guess is exactly binomial.
        order = generator(seed, "order", str(number)).permutation(len(members))
        classes = tuple(people.classes[c] for c in order)
        groups = tuple(tuple(members[c][number * size : (number + 1) * size]) for c in classes)
        prompts = {
            view: judge_prompt([[views[p][view] for p in own] for own in groups], settings.control)
            for view in views[groups[0][0]]
        }
        return Round(classes, classes.index(people.classes[0]) + 1, groups, prompts)

    count = min(settings.rounds, smallest)
    for size in range(min(settings.patients, smallest // count), 0, -1):
        rounds = [one_round(number, size) for number in range(count)]
        longest = max(token_bound(prompt) for r in rounds for prompt in r.prompts.values())
        if (needed := longest + settings.answer_tokens) <= settings.context:
            return rounds
    enough = -(-needed // 1024) * 1024  # the exact figure would tell of single records
    raise LeftOut(
        f"one whole patient of each class needs a judge.context of up to {enough:,} tokens, "
        f"and it is {settings.context:,}"
    )


def _views(
    record: Record, explained: Explanations, row: int, columns: Mapping[str, Key], seed: int
) -> dict[View, Shown]:
    views: dict[View, Shown] = {}
    for column, key in columns.items():
        draws = generator(seed, "highlights", explained.patients[row], column)
        real = passages(record.text, highlighted(record, explained, row, key))
        random = passages(record.text, highlighted_at_random(record, explained, row, key, draws))
        views[column, WITH_TEXT] = {"record": record.text, "highlights": real}
        views[column, HIGHLIGHTS] = {"highlights": real}
        views[column, RANDOM] = {"highlights": random}
    return views | {(NO_COLUMN, TEXT): {"record": record.text}}


def ask_rounds(rounds: Sequence[Round], ask: Callable[[str], Reply]) -> pd.DataFrame:
    """A row for each question. `choice` is missing where the reply could not be read."""
    rows = []
    questions = [(number, r, view) for number, r in enumerate(rounds, 1) for view in r.prompts]
    for number, r, (column, condition) in progress(questions, "asking the judge"):
        reply = ask(r.prompts[column, condition])
        rows.append(
            {
                "round": number,
                "column": column,
                "condition": condition,
                "groups": len(r.classes),
                "patients": len(r.patients[0]),
                "control": r.control,
                "choice": chosen_group(reply.text, len(r.classes)),
                "cut": reply.cut,
                "reply": reply.text,
            }
        )
    return pd.DataFrame(rows).astype({"choice": "Int64"})
