"""The files and the prompt of the paper's GPT-style evaluation (B.8)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from torch import Tensor

from monosem.attribution.explanations import Explanations, Key
from monosem.cohorts.study import Cohort
from monosem.cohorts.text import Record

START = "[CLS]"


def highlighted(record: Record, explained: Explanations, row: int, scores: Tensor) -> np.ndarray:
    """For each character, whether it is in the top half of the tokens by size of score.

    A zero score is never highlighted, and a highlighted value brings its field's wording along.
    """
    content = explained.field[row] >= 0
    size, ends = scores[content].abs().numpy(), explained.end[row, content].numpy()
    field, is_value = explained.field[row, content], explained.is_value[row, content]
    starts, marked = np.r_[0, ends[:-1]], np.zeros(len(record.text), bool)
    for token in np.argsort(-size, kind="stable")[: len(size) // 2]:
        if size[token] > 0:
            marked[starts[token] : ends[token]] = True
            if is_value[token]:
                span = record.spans[field[token]]
                marked[span.start : span.value_start] = True
    return marked


def character_table(
    explained: Explanations, people: Cohort, label: str, columns: Mapping[str, Key]
) -> pd.DataFrame:
    """One class's patients, a row for each character. An `attr` column repeats what it marks."""
    people, parts = people.select(list(explained.patients)), []
    for row, (record, own) in enumerate(zip(people.records(), people.labels, strict=True)):
        if own == label:
            part = {"char": [START, *record.text]}
            for column, key in columns.items():
                marked = highlighted(record, explained, row, explained.scores[key][row, 0])
                part[column] = ["", *np.where(marked, list(record.text), "").tolist()]
            parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)


def prompt(files: list[str], columns: list[str]) -> str:
    """What to ask a language model, with the files attached. It names no class and no method."""
    return (
        f"The attached files ({', '.join(files)}) each hold the records of one group of people. "
        "One group is the healthy comparison group.\n\n"
        f"The `char` column spells out the records, a character in each row, and {START} starts "
        f"a new person. Each of the columns {', '.join(columns)} repeats the characters that one "
        "explanation method marked as important, and is empty elsewhere.\n\n"
        "Go through these columns one at a time, and rely on the marked characters alone:\n"
        "1. Say what kind of information the column marks in each file.\n"
        "2. Say which file is the healthy group, and order any others by severity.\n"
        "3. Name the condition that the marks suggest, and the marked measurements that point "
        "to it.\n\n"
        "If a column does not let you decide, say so.\n"
    )
