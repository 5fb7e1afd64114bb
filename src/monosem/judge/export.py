"""The files and the prompt of the paper's GPT-style evaluation (B.8)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from monosem.attribution.explanations import Explanations
from monosem.cohorts.study import Cohort, Record
from monosem.core.seeds import generator
from monosem.report.spreadsheet import to_csv
from monosem.stats import Key

START = "[CLS]"


def highlighted(record: Record, explained: Explanations, row: int, key: Key) -> np.ndarray:
    """For each character, whether it is in the top half of the tokens by size of score.

    A zero score is never highlighted, and a highlighted value brings its field's wording along.
    """
    size = _sizes(explained, row, key)
    top = np.argsort(-size, kind="stable")[: len(size) // 2]
    return np.logical_or.reduce(_covers(record, explained, row)[top[size[top] > 0]])


def highlighted_at_random(
    record: Record, explained: Explanations, row: int, key: Key, generator: np.random.Generator
) -> np.ndarray:
    """The control: random tokens, up to the nearest number of characters to `highlighted`'s.

    Values trade scores with values and wording with wording. A method that prefers values would
    otherwise beat its control by that alone.
    """
    size, wanted = _sizes(explained, row, key), highlighted(record, explained, row, key).sum()
    is_value = explained.is_value[row, explained.field[row] >= 0].numpy()
    for kind in (is_value, ~is_value):
        size[kind] = generator.permutation(size[kind])
    order = np.lexsort((generator.random(len(size)), -size))
    steps = np.vstack([np.zeros(len(record.text), bool), _covers(record, explained, row)[order]])
    growing = np.logical_or.accumulate(steps)
    return growing[np.abs(growing.sum(1) - wanted).argmin()]


def _sizes(explained: Explanations, row: int, key: Key) -> np.ndarray:
    return explained.scores[key][row, 0, explained.field[row] >= 0].abs().numpy()


def _covers(record: Record, explained: Explanations, row: int) -> np.ndarray:
    """Tokens by characters: what each token would highlight."""
    content = explained.field[row] >= 0
    ends, fields = explained.end[row, content].tolist(), explained.field[row, content].tolist()
    covers = np.zeros((len(ends), len(record.text)), bool)
    for token, is_value in enumerate(explained.is_value[row, content].tolist()):
        start, end = ends[token - 1] if token else 0, ends[token]
        covers[token, min(start, end - 1) : end] = True  # byte tokens share a character
        if is_value:
            span = record.spans[fields[token]]
            covers[token, span.start : span.value_start] = True
    return covers


def character_table(
    explained: Explanations, people: Cohort, label: str, columns: Mapping[str, Key]
) -> pd.DataFrame:
    """One class's patients, a row for each character. An `attr` column repeats what it marks."""
    people, parts = people.select(list(explained.patients)), []
    for row, (record, own) in enumerate(zip(people.records(), people.labels, strict=True)):
        if own == label:
            part = {"char": [START, *record.text]}
            for column, key in columns.items():
                marked = highlighted(record, explained, row, key)
                part[column] = ["", *np.where(marked, list(record.text), "").tolist()]
            parts.append(pd.DataFrame(part))
    return (
        pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=["char", *columns])
    )


def prompt(files: list[str], columns: list[str], control: str) -> str:
    """What to ask a language model, with the files attached. It names no class and no method."""
    return (
        f"The attached files ({', '.join(files)}) each hold the records of one group of people. "
        f"One of them is the {control}.\n\n"
        f"The `char` column spells out the records, a character in each row, and {START} starts "
        f"a new person. Each of the columns {', '.join(columns)} repeats the characters that one "
        "explanation method marked as important, and is empty elsewhere.\n\n"
        "Go through these columns one at a time, and rely on the marked characters alone:\n"
        "1. Say what kind of information the column marks in each file.\n"
        f"2. Say which file is the {control}, and order any others by severity.\n"
        "3. Name the condition that the marks suggest, and the marked measurements that point "
        "to it.\n\n"
        "If a column does not let you decide, say so.\n"
    )


def export_files(
    experiments: Mapping[Key, tuple[Explanations, Cohort]],
    columns: Mapping[str, Key],
    control: str,
    seed: int,
) -> tuple[dict[str, str], pd.DataFrame]:
    """Each experiment's files by their paths, and the key to their shuffled names."""
    files, rows = {}, []
    for (task, split), (explained, people) in experiments.items():
        order = generator(seed, "export", task, split).permutation(len(people.classes))
        names = {f"group_{i + 1}.csv": people.classes[c] for i, c in enumerate(order)}
        for file, label in names.items():
            characters = character_table(explained, people, label, columns)
            files[f"{task}-{split}/{file}"] = to_csv(characters)
            about = {"task": task, "split": split, "file": file, "class": label}
            marked = (characters[list(columns)] != "").mean().to_dict()
            rows.append(about | {"n": int((people.labels == label).sum())} | marked)
        files[f"{task}-{split}/prompt.txt"] = prompt(list(names), list(columns), control)
    key = pd.DataFrame(rows)
    return files | {"key.csv": to_csv(key[["task", "split", "file", "class"]])}, key
