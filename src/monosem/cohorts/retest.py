"""Records in which one score came out a point higher or lower."""

from dataclasses import replace

from monosem.cohorts.study import Cohort
from monosem.cohorts.tables.cells import number_text
from monosem.cohorts.text import UNKNOWN
from monosem.seeds import generator


def retested(people: Cohort, fitting: Cohort, seed: int) -> Cohort:
    """Each person with one whole number moved by one, within the range of the fitting people.

    A person who has no such number is left out.
    """
    ranges = {}
    for name in [field.name for field in people.fields if field.kind == "number"]:
        numbers = fitting.values[name][fitting.values[name] != UNKNOWN].astype(float)
        if (numbers % 1 == 0).all():
            ranges[name] = numbers.min(), numbers.max()
    values, kept = people.values.copy(), []
    for person, own in people.values.iterrows():
        moves = [
            (name, float(own[name]) + step)
            for name, (low, high) in ranges.items()
            for step in (-1, 1)
            if own[name] != UNKNOWN and low <= float(own[name]) + step <= high
        ]
        if moves:
            name, value = moves[generator(seed, "retest", person).integers(len(moves))]
            values.loc[person, name] = number_text(value)
            kept.append(person)
    return replace(people, values=values).select(kept)
