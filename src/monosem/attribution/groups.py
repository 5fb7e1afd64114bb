"""Who is explained."""

from dataclasses import dataclass

from monosem.attribution.settings import PatientSettings
from monosem.cohorts.made_up import made_up
from monosem.cohorts.study import Cohort, Study

SCORED = ("iid", "ood")  # the groups of test patients, named after their split


@dataclass(frozen=True)
class Group:
    """People to explain, and the split whose fitting part gives their references and donors."""

    people: Cohort
    split: str


def groups(study: Study, task: str, settings: PatientSettings, seed: int) -> dict[str, Group]:
    """Test patients of each split, the optimizers' two halves, and made-up records if needed."""
    sample = settings.binary if task == "binary" else settings.other
    iid = study.cohort(task, "iid", seed)
    chosen = {
        part: Group(iid.part(part).sample(sample.optimizer, seed), "iid")
        for part in ("train", "validation")
    }
    for split in study.tasks[task].classes:
        tested = study.cohort(task, split, seed).part("test")
        chosen[split] = Group(tested.sample(getattr(sample, split), seed), split)
    if study.restricted:
        chosen["made_up"] = Group(made_up(iid, seed), "iid")
    return chosen
