from dataclasses import replace

import pandas as pd
import pytest
from scipy import stats
from toys import toy_cohort

from monosem.cohorts.study import Step, Study
from monosem.report.cohorts import flow_table
from monosem.report.demographics import age_and_sex
from monosem.report.describe import demographics, field_tests, measurements

COHORT = toy_cohort(200)


def test_field_tests_equal_scipys_and_find_only_the_field_that_differs():
    well, ill = (measurements(COHORT)[COHORT.labels == label] for label in COHORT.classes)
    tests = field_tests(well, ill, seed=0).set_index("field")
    assert tests.p["pulse"] == pytest.approx(
        stats.ttest_ind(well.pulse, ill.pulse, equal_var=False).pvalue
    )
    assert tests.index[tests.q < 0.01].tolist() == ["recall"]


def test_fishers_test_matches_the_tea_tasting_case():
    first, second = (pd.DataFrame({"cup": list(cups)}) for cups in ("mmmt", "mttt"))
    assert field_tests(first, second, 0).p[0] == pytest.approx(34 / 70)


@pytest.mark.parametrize("restricted", [False, True])
def test_a_lone_very_old_person_is_drawn_only_when_the_data_is_public(restricted):
    values = COHORT.values.copy()
    values.loc["p000", "age"] = "117"
    cohort = replace(COHORT, values=values)
    assert (">115<" in age_and_sex(demographics(cohort), cohort, restricted).markup) != restricted


def test_a_hidden_count_cannot_be_had_by_subtraction():
    counts = {"read": 203, "dropped": 3, "kept": 200}
    flow = tuple(Step("toy", action, "", n) for action, n in counts.items())
    study = Study("", False, True, {}, {}, flow)
    assert flow_table(study).people.tolist() == ["about 200", "< 5", "200"]


def test_a_rare_sex_cannot_be_had_from_the_common_ones_share():
    values = COHORT.values.assign(home=["man"] * 2 + ["woman"] * 198)
    fields = tuple(replace(f, wording="sex") if f.name == "home" else f for f in COHORT.fields)
    cohort = replace(COHORT, values=values, fields=fields)
    drawn = [age_and_sex(demographics(cohort), cohort, hide).markup for hide in (False, True)]
    assert [">woman<" in markup for markup in drawn] == [True, False]


def test_groups_with_nothing_to_compare_give_no_tests():
    assert field_tests(pd.DataFrame({"a": [1.0]}), pd.DataFrame({"b": [1.0]}), 0).empty
