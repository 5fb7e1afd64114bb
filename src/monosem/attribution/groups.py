"""Who is explained, and who lends them values."""

from dataclasses import dataclass, replace
from typing import Literal

from monosem.cohorts.disclosure import made_up
from monosem.cohorts.study import UNKNOWN, Cohort, Study, numbers_of
from monosem.cohorts.tables.cells import number_text
from monosem.core.seeds import derive, generator
from monosem.settings import PatientSettings

DAMAGE: dict[str, Literal["head", "model"]] = {"random_head": "head", "random_model": "model"}
CHECKS = (*DAMAGE, "retest")  # explained only for comparison, and so without neighbours


@dataclass(frozen=True)
class Group(Cohort):
    """People who are explained together."""

    label: str = ""


def groups(study: Study, task: str, settings: PatientSettings, seed: int) -> dict[str, Group]:
    """Test patients of each split, the optimizers' two halves, made-up records and the checks."""
    sample = settings.binary if task == "binary" else settings.other
    iid = study.cohort(task, "iid", seed)
    chosen = {
        part: iid.part(part).sample(sample.optimizer, seed) for part in ("train", "validation")
    }
    for split in study.tasks[task].classes:
        tested = study.cohort(task, split, seed).part("test")
        chosen[split] = tested.sample(getattr(sample, split), seed)
    if study.restricted:
        chosen["made_up"] = made_up(iid, seed)
    if task == "binary":
        checked = chosen["iid"].sample(settings.checked, seed)
        chosen |= dict.fromkeys(DAMAGE, checked)
        if not iid.has_notes and len(again := retested(checked, iid.fitting(), seed)):
            chosen["retest"] = again
    return {label: Group(**vars(people), label=label) for label, people in chosen.items()}


def donor_pools(cohort: Cohort, seed: int) -> tuple[Cohort, Cohort]:
    """The donors that score an explanation, and the people whom FEO may learn from.

    A third of the training part scores, so that FEO has not met those donors. Out of
    distribution nothing is learnt, and the whole reference part scores.
    """
    fitting = cohort.fitting()
    order = sorted(fitting.labels.index, key=lambda p: (fitting.labels[p], derive(seed, "pool", p)))
    scoring = set(order[::3] if (fitting.parts == "train").any() else order)
    scores = fitting.labels.index.isin(scoring)
    ids = fitting.labels.index
    return fitting.select(ids[scores]), fitting.select(ids[~scores])


def retested(people: Cohort, fitting: Cohort, seed: int) -> Cohort:
    """Each person with one whole number moved by one, within the range of the fitting people.

    A person who has no such number is left out.
    """
    ranges = {}
    for name in [field.name for field in people.fields if field.kind == "number"]:
        numbers = numbers_of(fitting.values[name]).dropna()
        if (numbers % 1 == 0).all():
            ranges[name] = numbers.min(), numbers.max()
    values, kept = people.values.copy(), []
    for person, own in people.values.iterrows():
        moves = [
            (name, float(own[name]) + step)
            for name, (low, high) in ranges.items()
            for step in (-1, 1)
            if own[name][0] not in "<>"  # a bound has no next number
            if own[name] != UNKNOWN and low <= float(own[name]) + step <= high
        ]
        if moves:
            name, value = moves[generator(seed, "retest", person).integers(len(moves))]
            values.loc[person, name] = number_text(value)
            kept.append(person)
    return replace(people, values=values).select(kept)
