import numpy as np
import pytest
from scipy.stats import chi2_contingency

from monosem.cohorts.adni.fields import CLOCK_ITEMS, CODES, FAQ_ITEMS
from monosem.cohorts.load import load_study
from monosem.cohorts.simulator.truth import INTERACTING, UNRELATED
from monosem.settings import RecordSettings


def simulated(seed=0, **settings):
    return load_study("simulated", None, RecordSettings(**settings), seed)


@pytest.fixture(scope="module")
def study():
    return simulated(wording="compact")


def test_the_classes_have_the_papers_sizes(study):
    sizes = [cohort.labels.value_counts().to_dict() for cohort in study.cohorts.values()]
    assert sizes == [{"CN": 1143, "MCI": 1207, "Dementia": 441}, {"CN": 101, "FTD": 109, "AD": 118}]
    assert set(study.cohort("three_class", "iid", 0).labels.value_counts()) == {441}
    assert study.cohort("three_class", "ood", 0).classes == ("CN", "FTD", "AD")
    assert study.simulated and not study.restricted


def test_the_flow_accounts_for_every_person_and_field(study):
    for cohort in study.cohorts.values():
        first, *middle, last = [step for step in study.flow if step.cohort == cohort.name]
        lost = sum(step.people for step in middle if step.action == "dropped")
        assert (first.action, last.action) == ("read", "kept")
        assert first.people - lost == last.people == len(cohort)
        assert first.fields == last.fields


def test_the_short_record_is_a_part_of_the_compact_one_from_every_subgroup(study):
    short, compact = simulated().cohorts["iid"], study.cohorts["iid"]
    assert (len(short.fields), len(compact.fields)) == (24, 74)
    assert len({field.subgroup for field in short.fields}) == 10
    assert short.values.equals(compact.values[short.values.columns])
    assert set(INTERACTING) <= set(short.values) and len(set(UNRELATED) & set(short.values)) > 3


def test_full_wordings_are_all_different_and_another_seed_gives_other_people(study):
    cohort = simulated(seed=1, wording="full").cohorts["iid"]
    assert len({field.wording for field in cohort.fields}) == 74
    assert not cohort.labels.equals(study.cohorts["iid"].labels)


def test_totals_are_the_sums_of_their_items(study):
    values = study.cohorts["iid"].values
    correct = (values[[f"CLOCK{item}" for item in CLOCK_ITEMS]] == "correct").sum(axis=1)
    assert correct.equals(values["CLOCKSCOR"].astype(int))
    words = [pair.split("=")[1] for pair in CODES["FAQTV"].split("; ")]
    points = values[list(FAQ_ITEMS)].map(dict(zip(words, [0, 0, 1, 1, 2, 3], strict=True)).get)
    assert points.sum(axis=1).equals(values["FAQTOTAL"].astype(int))


def test_unrelated_fields_say_nothing_of_the_class_and_recall_does(study):
    cohort = study.cohorts["iid"]

    def p_value(name):
        values = cohort.values[name]
        above = values > values.sort_values().iloc[len(values) // 2]
        sides = above if above.any() else values == values.max()
        return chi2_contingency(sides.groupby([sides, cohort.labels]).size().unstack(fill_value=0))[
            1
        ]

    assert min(p_value(name) for name in UNRELATED if name in cohort.values) > 1e-3
    assert p_value("AVDEL30MIN") < 1e-20


def test_recall_means_more_in_the_highly_educated_and_classes_overlap(study):
    cohort = study.cohorts["iid"]
    recall, education = (cohort.values[name].astype(float).to_numpy() for name in INTERACTING)
    level = np.array(cohort.targets())
    low, high = (
        -np.corrcoef(recall[group], level[group])[0, 1]
        for group in (education < 15, education > 17)
    )
    assert low + 0.2 < high < 0.9
