"""What is written once for every game, against Captum and closed forms."""

import pandas as pd
import pytest
import torch
from captum.attr import FeatureAblation, ShapleyValues

from monosem.attribution.explanations import Explanations, concatenated
from monosem.core.game import Game, falls, random_subsets, shapley_gains, single_falls
from monosem.core.seeds import generator
from monosem.metrics.faithfulness import Swaps
from monosem.metrics.scores import score_table


def odds(kept):
    weights = torch.arange(1.0, kept.shape[1] + 1)
    return kept @ weights + 3 * kept[:, 0] * kept[:, -1]


class Interacting(Game):
    def __init__(self, units):
        super().__init__(units)
        self.asked = 0

    def answer(self, inputs):
        self.asked += len(inputs)
        return torch.stack([torch.zeros(len(inputs)), odds(torch.tensor(inputs).float())], 1)


@pytest.mark.parametrize("units", [2, 5])
def test_occlusion_and_shapley_values_are_captums(units):
    game, whole = Interacting(units), torch.ones(1, units)
    torch.testing.assert_close(single_falls(game)[:, 1], FeatureAblation(odds).attribute(whole)[0])
    draws = torch.Generator().manual_seed(0)
    sampled = torch.stack([shapley_gains(game, draws)[:, 1] for _ in range(600)]).mean(0)
    torch.testing.assert_close(sampled, ShapleyValues(odds).attribute(whole)[0], atol=0.2, rtol=0)
    assert game.asked == 2**units


def test_records_with_fewer_units_score_the_same_beside_longer_ones():
    def group(units):
        draws = generator(0, str(units))
        subsets = random_subsets(12, units, 0.4, draws)
        drops = falls(Interacting(units), subsets)[:, 1:]
        field, logits = torch.arange(units).repeat_interleave(2)[None], torch.ones(1, 3, 2)
        logits = logits + torch.tensor(draws.random((1, 3, 2)) + [2, 0]).float()
        shape = (str(units),), field, field >= 0, field, logits, logits, torch.ones(1, 2), {}
        phi = torch.tensor(draws.normal(size=(1, 3, units))).float()
        return Explanations(*shape).with_scores({("m", "input"): phi}), Swaps(
            subsets[None], drops[None]
        )

    def scored(explained, swaps):
        labels = pd.Series("a", list(explained.patients))
        return score_table(explained, labels, swaps).set_index(["patient", "metric"]).value

    groups = [group(5), group(9)]
    together, apart = (
        scored(*map(concatenated, zip(*groups, strict=True))),
        [scored(*g) for g in groups],
    )
    assert together.notna().all()
    assert together.to_dict() == pytest.approx(pd.concat(apart).to_dict(), rel=1e-5)
