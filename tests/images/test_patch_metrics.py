import math

import numpy as np
import pandas as pd
import pytest
import torch
from chapters import chapter
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from monosem.cohorts.disclosure import RULE
from monosem.core.game import Game
from monosem.images import views as report
from monosem.images.maps import Recipe
from monosem.images.metrics import (
    Filling,
    Probe,
    Search,
    faithfulness_correlation,
    pixel_flipping,
    random_sets,
    saco,
)
from monosem.images.models import load_vision_model
from monosem.stats import Metric

CHAPTER = chapter(82)


class Linear(Game):
    """A probability to which each patch adds its weight."""

    def __init__(self, weights):
        super().__init__(len(weights))
        self.weights = weights

    def answer(self, inputs):
        p = 0.01 + torch.tensor(inputs).double() @ self.weights
        return torch.stack([p, 1 - p], 1).log()


def linear(weights, sets=None):
    return Probe(Linear(weights), 0, sets)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.integers(16, 196), st.integers(0, 999))
def test_on_a_linear_model_the_truth_scores_one_and_its_reverse_minus_one(patches, seed):
    truth = torch.rand(patches, generator=torch.Generator().manual_seed(seed)).double() / patches
    model = linear(truth, sets := random_sets(patches, 12, seed))
    assert (sets.sum(1) == patches // 4).all()
    for sign in (1, -1):
        assert saco(sign * truth, model) == pytest.approx(sign)
        assert faithfulness_correlation(sign * truth, model) == pytest.approx(sign)
    assert pixel_flipping(truth, model) < pixel_flipping(-truth, model)


def test_saco_and_the_area_match_a_case_worked_by_hand():
    claimed = torch.arange(10.0, 0, -1)
    truth = claimed[[1, 0, *range(2, 10)]].double() / 100  # the best two are the wrong way round
    assert saco(claimed, linear(truth)) == pytest.approx((165 - 2) / 165)
    only_first = linear(torch.eye(10)[0].double() * 0.49)
    assert pixel_flipping(claimed, only_first) == pytest.approx(0.1 * (1 + 0.02) / 2 + 0.9 * 0.02)


def test_a_map_that_ranks_nothing_or_an_image_that_nothing_changes_is_undefined():
    model, flat = linear(torch.rand(20).double() / 21, random_sets(20, 8, 0)), torch.ones(20)
    assert math.isnan(saco(flat, model))
    assert math.isnan(saco(torch.rand(20), linear(torch.zeros(20).double())))
    assert math.isnan(faithfulness_correlation(flat, model))


def test_filling_uses_the_images_mean_follows_the_class_and_asks_once():
    classifier, asked = load_vision_model("tiny-vit", 32, [], [], 0).cpu(), []
    pixels, mask = torch.rand(3, 32, 32), (torch.arange(16) == 6)[None]
    by_hand = pixels.clone()
    by_hand[:, 8:16, 16:24] = pixels.mean((1, 2))[:, None, None]
    expected = classifier(by_hand[None]).softmax(1)[0]
    filled = Probe(Filling(classifier, pixels, False), int(expected.argmin()), mask).probability
    with classifier.register_forward_hook(lambda _, x, y: asked.append(len(y))):
        found = [*filled(mask.repeat(2, 1)).tolist(), *filled(mask).tolist()]
    assert found == pytest.approx([float(expected.min())] * 3, rel=1e-4)
    assert asked == [1]


def gain(recipe, _):
    return sum({2: 2, 5: 1}.get(layer, -1) for layer in recipe.layers)


# Blocks 2 and 5 help, the others harm, and α = 10 flips pixels best.
SCRIPTED = {
    "saco": Metric(gain),
    "correlation": Metric(gain),
    "pixel_flipping": Metric(lambda recipe, _: abs(recipe.base - 10) - gain(recipe, _), "lower"),
}


def test_the_search_finds_the_best_layers_and_base_and_records_its_choices(monkeypatch):
    search = Search([("a", None, None)], SCRIPTED)
    monkeypatch.setattr(Recipe, "__call__", lambda recipe, _: recipe)
    found = search.choose_layers("layers", Recipe(layers=(3, 4), base=5), range(7))
    found = search.choose("base", found, base=[2, 10, 20])
    search.refer("base", Recipe())
    assert found == Recipe(layers=(2, 5), base=10)
    chosen = search.record.query("chosen").groupby("stage").first()
    assert chosen.layers.to_dict() == {
        "base": "[2, 5]",
        "layers": "[2, 5]",
        "layers, single": "[2]",
    }
    assert set(search.record.query("stage == 'base'").base) == {1, 2, 5, 10, 20}


def made_up_scores(images):
    """`new` is above `old` on every metric, and level with `near` on SaCo."""
    draws = np.random.default_rng(0)
    rows = [
        (f"{i}.png", method, metric, i + draws.normal(0, 0.1) + gain)
        for i in range(images)
        for metric in ("saco", "correlation", "pixel_flipping")
        for method, gain in {"new": 1, "old": 0, "near": metric == "saco"}.items()
    ]
    return pd.DataFrame(rows, columns=["image", "method", "metric", "value"])


def test_tests_pair_by_image_and_a_larger_area_is_worse():
    scores = made_up_scores(20).sample(frac=1, random_state=0)
    tests = report.paired_tests(scores, [("new", "old"), ("new", "near")], SCRIPTED)
    verdicts = tests.query("against == 'old'").set_index("metric").verdict.to_dict()
    assert verdicts == {"saco": "better", "correlation": "better", "pixel_flipping": "worse"}
    assert CHAPTER.wins(tests, "new") == ["correlation"]
    assert CHAPTER.verdicts(tests, "new", "old").endswith("; worse on Pixel flipping")


def test_intervals_are_students_and_undefined_values_are_counted():
    scores = made_up_scores(8).query("method == 'new' and metric == 'saco'")
    scores = scores.assign(value=scores.value.mask(scores.image == "0.png"))
    (row,) = report.summary(scores, ["method"]).itertuples()
    expected = stats.ttest_1samp(scores.value.dropna(), 0).confidence_interval()
    assert (row.low, row.high, row.n, row.undefined) == pytest.approx((*expected, 7, 1))


@pytest.mark.parametrize("restricted", [False, True])
def test_summaries_of_under_five_images_are_hidden_if_they_are_restricted(restricted):
    scores, RULE.holds = made_up_scores(4), restricted
    tests = report.paired_tests(scores, [("new", "old")], SCRIPTED)
    for shown in (
        report.means_table(scores, ["method"], SCRIPTED, ""),
        report.differences(tests, SCRIPTED),
    ):
        assert ("<table" in shown.markup) != restricted
