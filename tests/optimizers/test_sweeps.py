import pandas as pd
import pytest
from chapters import chapter

from monosem.settings import OptimizerSettings, load_settings

CHAPTER = chapter(55)
BASE = OptimizerSettings()


def curves(**candidates):
    """The given terms at the end on validation patients, and their opposites everywhere else."""
    signs = {(2, "validation"): 1, (2, "train"): -1, (1, "validation"): -1}
    rows = [
        (candidate, *where, 8, metric, sign * value)
        for candidate, values in candidates.items()
        for where, sign in signs.items()
        for metric, value in zip([*CHAPTER.TERMS, "loss"], values, strict=True)
    ]
    return pd.DataFrame(rows, columns=["candidate", "step", "part", "n", "metric", "value"])


def chosen(**candidates):
    return CHAPTER.standings(curves(**candidates)).query("chosen").candidate.item()


def test_the_best_mean_rank_on_validation_patients_wins_whatever_the_loss():
    assert chosen(a=(1, 1, 0.5, 0.1, -9), b=(0, 0, 0.4, 0.3, 9)) == "b"


def test_a_collapse_to_a_constant_does_not_win():
    assert chosen(constant=(-5, -5, 0.1, 1.0, 0), honest=(0, 0, 0.5, 0.3, 0)) == "honest"


def test_a_tie_goes_to_the_nearest_to_the_average():
    assert chosen(a=(0, 0, 0.5, 0.3, 0), b=(1, 1, 0.4, 0.1, 0)) == "b"


def test_the_answer_says_when_no_candidate_beats_a_constant():
    result = CHAPTER.standings(
        curves(a=(0, 0, 0.1, 3, 0), b=(1, 1, 0.5, 2, 0), c=[float("nan")] * 5)
    )
    expected = "For x, no candidate beats a constant; the nearest is b, whereas the book uses a."
    assert CHAPTER.choice("x", result, used="a") == expected


def test_group_sizes_that_give_the_same_groups_are_one_candidate():
    assert list(CHAPTER.group_candidates(BASE, [2, 4, 10], patients=24)) == [
        "no UMAP",
        "2× batch (12)",
        "4× batch = 10× batch = whole cohort (24)",
    ]
    large = CHAPTER.group_candidates(BASE, [4, 10], patients=120)
    assert list(large) == ["no UMAP", "4× batch (24)", "10× batch (60)", "whole cohort (120)"]
    assert [c.constrained for c in large.values()] == [False, True, True, True]
    assert large["whole cohort (120)"].settings.umap.batches * BASE.batch_size >= 120


@pytest.mark.parametrize(
    "candidates",
    [
        CHAPTER.rate_candidates(BASE, [2e-2, 2e-5]),
        CHAPTER.lambda_candidates(BASE, [(0.3, 0.2, 0.25, 0.25)]),
        dict(list(CHAPTER.group_candidates(BASE, [1, 3], patients=30).items())[1:]),
    ],
)
def test_a_sweep_holds_the_books_settings_and_says_how_to_ask_for_each_candidate(candidates):
    assert BASE in [candidate.settings for candidate in candidates.values()]
    for candidate in candidates.values():
        assert load_settings("laptop", candidate.change.split()).optimizer == candidate.settings
