import pandas as pd
import pytest

from monosem.cohorts.assemble import split_people
from monosem.errors import UserError


def labels_of(**sizes):
    labels = [name for name, size in sizes.items() for _ in range(size)]
    return pd.Series(labels, [f"p{number}" for number in range(len(labels))])


@pytest.mark.parametrize(
    ("split", "shares"),
    [("iid", {"train": 60, "validation": 15, "test": 25}), ("ood", {"reference": 40, "test": 60})],
)
def test_each_class_is_split_in_the_stated_shares(split, shares):
    labels = labels_of(a=100, b=200)
    parts = split_people(labels, "ab", split, 0)
    assert parts[labels == "a"].value_counts().to_dict() == shares
    assert (parts[labels == "b"].value_counts() / 2).to_dict() == shares


def test_the_smallest_class_has_people_in_every_part():
    labels = labels_of(a=8, b=50)
    assert split_people(labels, "ab", "iid", 0)[labels == "a"].nunique() == 3


def test_the_split_depends_on_the_seed_and_not_on_row_order():
    labels = labels_of(a=30, b=30)
    parts = split_people(labels, "ab", "iid", 0).to_dict()
    assert split_people(labels[::-1], "ab", "iid", 0).to_dict() == parts
    assert split_people(labels, "ab", "iid", 1).to_dict() != parts


def test_a_cohort_too_small_is_refused_with_its_counts():
    with pytest.raises(UserError, match="a: 7, b: 50, c: 0"):
        split_people(labels_of(a=7, b=50), "abc", "iid", 0)
