import pandas as pd

from monosem.cohorts.load import load_study
from monosem.settings import RecordSettings


def test_a_smaller_study_keeps_each_persons_part_and_accounts_for_the_rest():
    whole, small = (load_study("simulated", None, RecordSettings(per_class=n), 0) for n in (0, 19))
    cohort = small.cohorts["iid"]
    sizes = pd.crosstab(cohort.labels, cohort.parts)[["train", "validation", "test"]]
    assert sizes.to_numpy().tolist() == [[12, 3, 5]] * 3
    assert cohort.parts.equals(whole.cohorts["iid"].parts[cohort.parts.index])
    read, *steps, kept = (step for step in small.flow if step.cohort == cohort.name)
    assert read.people - sum(s.people for s in steps if s.action == "dropped") == kept.people == 60
