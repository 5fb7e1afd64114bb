from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from toys import toy_cohort

from monosem.attribution.groups import retested
from monosem.cohorts.levels import fit_levels


def levels_of(values):
    cohort = toy_cohort(len(values))
    column = pd.Series(list(map(str, values)), cohort.labels.index)
    return fit_levels(replace(cohort, values=cohort.values.assign(recall=column)))[2], column


def test_ranges_are_named_as_a_clinician_would():
    levels, _ = levels_of([*range(6)] * 10 + ["unknown"] * 5)
    spans = [(0, 0), (0, 3), (2, 2), (2, 4), (4, 5), (0, 5), (6, 6)]
    names = ["0", "3 or less", "2", "2 to 4", "4 or more", "known", "unknown"]
    assert [levels.name(*span) for span in spans] == names


@pytest.mark.parametrize("seed", range(8))
def test_every_level_holds_five_people_and_no_cut_is_a_rare_value(seed):
    draws = np.random.default_rng(seed)
    values = draws.lognormal(4, seed / 4 + 0.1, draws.integers(5, 200)).round(seed % 3)
    levels, column = levels_of(values)
    assert np.bincount(levels.of(column), minlength=len(levels)).min() >= 5
    assert not [cut for cut in levels.cuts if 0 < (values == cut).sum() < 5]
    assert (np.diff(levels.of(column)[np.argsort(values)]) >= 0).all()


def test_a_bin_of_one_value_is_named_by_it_and_not_by_its_cut():
    levels, _ = levels_of([0] * 6 + list(range(121, 190)))
    assert (levels.cuts[0], levels.name(0, 0)) == (120, "0")


def test_a_rare_category_has_no_level():
    cohort = toy_cohort()
    cohort.values.loc["p000", "home"] = "a lighthouse"
    levels = fit_levels(cohort)[1]
    assert "a lighthouse" not in levels.words
    assert (levels.of(cohort.values.home) < 0).tolist() == [True] + [False] * 59


def test_a_retest_moves_one_whole_number_by_one_within_the_training_range():
    cohort = toy_cohort()
    cohort.values["pulse"] += ".5"
    again, names = retested(cohort.fitting(), cohort.fitting(), 0), ["age", "recall"]
    before = cohort.fitting().values
    assert again.values[["home", "pulse"]].equals(before[["home", "pulse"]])
    old, new = before[names].astype(int), again.values[names].astype(int)
    assert ((new - old).abs().sum(axis=1) == 1).all()
    assert ((new >= old.min()) & (new <= old.max())).all(axis=None)
    assert set((new - old).sum(axis=1)) == {-1, 1}
