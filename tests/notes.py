"""Invented clinical notes, in which planted sentences decide the class."""

import random
from pathlib import Path

import pandas as pd

CLASSES = ("Control", "Dementia")
_WHO = ("Her daughter", "His son", "A neighbour", "The nurse", "His wife", "Her husband")
_SAYS = ("reports", "says", "mentions", "confirms")
_WHEN = ("lately", "since spring", "most days", "this year", "at weekends", "at home")
# Each is about a quarter of the evidence, so no one word marks the class.
SIGNS = ("forgets appointments", "repeats questions", "wanders outside", "misplaces keys")
_HABITS = ("enjoys gardening", "reads novels", "cooks dinner", "plays chess", "walks daily")
_ROUTINE = (
    "Blood pressure is {high}/{low}, and the pulse is regular.",
    "Sleeps about {few} hours a night.",
    "Takes {drug} in the morning.",
    "Has had a sore {joint} for {few} weeks.",
    "The chest is clear.",
    "Appetite is good, and weight is stable.",
    "Hearing was checked {few} months ago.",
    "Came by {vehicle}.",
    "Review in {few} months.",
)
_DRUGS = ("ramipril", "metformin", "aspirin", "thyroxine")


def invented_notes(people: int = 120, seed: int = 0, sentences: int = 6) -> pd.DataFrame:
    """id, age, sex, note, evidence and label. Evidence reads `12-50; 80-120`, or is empty.

    A note has about `sentences` sentences, and a surname that no other note has.
    """
    draw, rows = random.Random(seed), []

    def told(what: str) -> str:
        return (
            f"{draw.choice(_WHO)} {draw.choice(_SAYS)} that the patient {what} "
            f"{draw.choice(_WHEN)}."
        )

    def routine() -> str:
        return draw.choice(_ROUTINE).format(
            high=draw.randrange(110, 160, 10),
            low=draw.randrange(60, 100, 10),
            few=draw.randint(2, 9),
            drug=draw.choice(_DRUGS),
            joint=draw.choice(("knee", "hip", "wrist")),
            vehicle=draw.choice(("bus", "taxi", "car")),
        )

    for number in range(people):
        ill, count = number % 2, draw.randint(1, 2)
        said = [told(what) for what in draw.sample(SIGNS if ill else _HABITS, count)]
        lines = said + [routine() for _ in range(max(1, sentences - count - 1))]
        # The class's word, used more often in the class but stating nothing.
        lines += ["There is a family history of dementia."] * (draw.random() < 0.1 + 0.2 * ill)
        draw.shuffle(lines)
        note = f"Seen with Dr {surname(number)}.\n{' '.join(lines)}"
        spans = sorted((note.index(line), note.index(line) + len(line)) for line in said * ill)
        evidence = "; ".join(f"{start}-{end}" for start, end in spans)
        age, sex = draw.randint(60, 85) + 3 * ill, draw.choice(("female", "male"))
        rows.append((f"P{number:04}", age, sex, note, evidence, CLASSES[ill]))
    return pd.DataFrame(rows, columns=["id", "age", "sex", "note", "evidence", "label"])


def surname(number: int) -> str:
    """A word that only one person's note has, and that a restricted book must never show."""
    return f"Zq{''.join('aeiouklmnr'[int(digit)] for digit in f'{number:04}')}x"


def write_notes(
    path: Path,
    people: int = 120,
    seed: int = 0,
    fields: bool = False,
    evidence: bool = True,
    sentences: int = 6,
) -> Path:
    """A CSV for `monosem new PATH --label label`, with age and sex if `fields`."""
    absent = ["age", "sex"] * (not fields) + ["evidence"] * (not evidence)
    invented_notes(people, seed, sentences).drop(columns=absent).to_csv(path, index=False)
    return path
