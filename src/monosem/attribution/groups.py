"""Who is explained."""

from dataclasses import dataclass

from monosem.attribution.settings import AttributionSettings, PatientSettings
from monosem.classifier.model import Classifier
from monosem.classifier.randomise import Depth, randomised
from monosem.cohorts.disclosure import made_up
from monosem.cohorts.retest import retested
from monosem.cohorts.study import Cohort, Study

SCORED = ("iid", "ood")  # the groups of test patients, named after their split
SHOWN = (*SCORED, "made_up")  # the groups that may have heatmaps
KINDS = ("attribution", "optimizer", "feo")  # a group has a file of scores of each kind


@dataclass(frozen=True)
class Group:
    """People to explain, and the split whose fitting part gives their references and donors."""

    people: Cohort
    split: str
    check: bool = False  # explained only for comparison with the test patients' own explanations
    damage: Depth | None = None

    def model(self, classifier: Classifier, seed: int) -> Classifier:
        """The classifier that this group is explained under."""
        return randomised(classifier, self.damage, seed) if self.damage else classifier

    def settings(self, settings: AttributionSettings) -> AttributionSettings:
        """A check needs no neighbours."""
        return settings.alone() if self.check else settings


def shown_group(study: Study) -> str:
    """The group whose records a page may show."""
    return "made_up" if study.restricted else "iid"


def groups(study: Study, task: str, settings: PatientSettings, seed: int) -> dict[str, Group]:
    """Test patients of each split, the optimizers' two halves, made-up records and the checks."""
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
    if task == "binary":
        checked = chosen["iid"].people.sample(settings.checked, seed)
        chosen["random_head"] = Group(checked, "iid", True, "head")
        chosen["random_model"] = Group(checked, "iid", True, "model")
        if len(again := retested(checked, iid.fitting(), seed)):
            chosen["retest"] = Group(again, "iid", True)
    return chosen
