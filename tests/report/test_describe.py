from dataclasses import replace

import pandas as pd
import pytest
from scipy import stats
from toys import toy_cohort

from monosem.report.cohorts import age_and_sex, demographics, field_tests, measurements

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


def test_the_rank_test_equals_scipys_and_its_effect_is_the_share_of_pairs_won_minus_lost():
    first, second = pd.DataFrame({"x": [1.0, 2, 3, 7] * 5}), pd.DataFrame({"x": [2.5, 8, 9] * 7})
    (test,) = field_tests(first, second, 0, by_rank=True).itertuples()
    assert test.p == pytest.approx(stats.mannwhitneyu(first.x, second.x).pvalue)
    assert test.effect == pytest.approx((10 - 2) / 12)
    assert field_tests(first[:15], second, 0, by_rank=True).empty


def test_a_lone_very_old_person_is_drawn_when_the_data_is_public():
    values = COHORT.values.copy()
    values.loc["p000", "age"] = "117"
    cohort = replace(COHORT, values=values)
    assert ">115<" in age_and_sex(demographics(cohort), cohort).markup


def test_groups_with_nothing_to_compare_give_no_tests():
    assert field_tests(pd.DataFrame({"a": [1.0]}), pd.DataFrame({"b": [1.0]}), 0).empty
