import pandas as pd
import pytest
import torch
from chapters import chapter
from optimizers.synthetic import JITTER, ROUTE, TRAIN

from monosem.optimizers.average import channels, unit_range

CHAPTER = chapter(50)


def test_unit_range_keeps_signs_and_zeros():
    scores = torch.tensor([[2.0, 0.0, -4.0], [0.0, 0.0, 0.0]])
    assert unit_range(scores).tolist() == [[0.5, 0.0, -1.0], [0.0, 0.0, 0.0]]


def test_weights_are_mean_ranks_as_shares_of_one():
    # Stability ranks them 3, 2, 1 on both RIS and ROS; sparseness is made to rank them 1, 2, 3.
    scores = {}
    for kept, (method, jitter) in zip((8, 4, 2), JITTER.items(), strict=True):
        own = (torch.arange(15) < kept) * (1 + jitter * torch.arange(3.0)[:, None])
        scores[method, ROUTE] = own.expand(len(TRAIN), -1, -1)
    weights = CHAPTER.rank_weights(TRAIN.with_scores(scores), list(JITTER), ROUTE)
    assert weights.tolist() == pytest.approx([7 / 18, 6 / 18, 5 / 18])


def test_a_method_with_undefined_metrics_weighs_least():
    silent = {("silent", ROUTE): torch.zeros_like(TRAIN.scores["wild", ROUTE])}
    weights = CHAPTER.rank_weights(
        TRAIN.with_scores(TRAIN.scores | silent), ["silent", *JITTER], ROUTE
    )
    assert weights.idxmin() == "silent"
    assert weights.sum() == pytest.approx(1)


def test_the_last_channel_is_equation_10():
    weights = pd.Series({"wild": 0.25, "steady": 0.75})
    wild, steady = (TRAIN.scores[method, ROUTE][3, 1] for method in weights.index)
    expected = 0.25 * wild / wild.abs().max() + 0.75 * steady / steady.abs().max()
    torch.testing.assert_close(channels(TRAIN, weights, ROUTE)[3, 1, :, -1], expected)


def test_a_methods_own_scale_does_not_change_the_average():
    weights = pd.Series({"wild": 0.5, "steady": 0.5})
    louder = TRAIN.with_scores(TRAIN.scores | {("wild", ROUTE): 1e4 * TRAIN.scores["wild", ROUTE]})
    torch.testing.assert_close(channels(louder, weights, ROUTE), channels(TRAIN, weights, ROUTE))
