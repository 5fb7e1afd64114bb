from dataclasses import replace

import numpy as np
import pandas as pd

from monosem.cohorts.disclosure import made_up
from monosem.cohorts.study import UNKNOWN, Cohort, Field


def cohort_of(**columns):
    """Twenty people of class a, then twenty of b. Every fourth is a test patient."""
    values = pd.DataFrame(columns).astype(str).rename(index=str)
    fields = tuple(Field(name, name, name, name.rstrip("2")) for name in values)
    labels = pd.Series(["a"] * 20 + ["b"] * 20, values.index)
    parts = pd.Series(["train", "train", "train", "test"] * 10, values.index)
    return Cohort("test", fields, ("a", "b"), values, labels, parts)


def test_records_are_typical_and_hold_no_rare_value_or_free_text():
    cohort = cohort_of(
        number=np.arange(40) + 20,
        category=["x"] * 20 + [f"rare {number}" for number in range(20)],
        text=["the same note"] * 40,
    )
    invented = made_up(cohort, 0)
    assert invented.labels.to_dict() == {"made-up 1": "a", "made-up 2": "b"}
    assert list(invented.values["category"]) == ["x", "x"]
    assert set(invented.values["text"]) == {UNKNOWN}


def test_numbers_lie_in_the_middle_of_their_class():
    numbers = np.random.default_rng(0).normal([10] * 20 + [50] * 20).round(3)
    invented = made_up(cohort_of(number=numbers), 0).values["number"].astype(float)
    assert np.allclose(invented, [10, 50], atol=1)


def test_test_patients_do_not_shape_the_records():
    cohort = cohort_of(number=[1, 2, 3, 4] * 10, text=["note"] * 40)
    values = cohort.values.assign(number=cohort.values["number"].replace("4", "400"))
    assert made_up(replace(cohort, values=values), 0).values.equals(made_up(cohort, 0).values)


def test_no_record_is_a_real_one_even_when_every_combination_is_taken():
    cohort = cohort_of(
        category=["x", "x", "x", UNKNOWN] * 10, category2=(["y"] * 4 + [UNKNOWN] * 4) * 5
    )
    real = {record.text for record in cohort.records()}
    assert real.isdisjoint(record.text for record in made_up(cohort, 0).records())
