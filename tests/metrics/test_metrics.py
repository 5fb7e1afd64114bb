import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from toys import Additive, toy_cohort

from monosem.core.game import pearson
from monosem.metrics.audit import import_quantus
from monosem.metrics.faithfulness import Swaps, swap_fields
from monosem.metrics.scores import gini, ris, ros
from monosem.settings import FaithfulnessSettings


def draws(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def test_gini_equals_quantus_sparseness():
    scores = (draws(20, 1, 24) ** 3).numpy()
    metric = import_quantus().Sparseness(disable_warnings=True)
    expected = metric(model=None, x_batch=scores, y_batch=np.zeros(20, int), a_batch=scores)
    np.testing.assert_allclose(gini(torch.from_numpy(scores[:, 0])), expected, atol=1e-5)


@settings(derandomize=True, deadline=None)
@given(st.integers(2, 80), st.integers(0, 1000), st.floats(1e-3, 1e3))
def test_gini_is_half_the_relative_mean_difference_at_any_scale(entries, seed, scale):
    v = draws(entries, seed=seed).abs()
    assert gini(-scale * v) == pytest.approx((v[:, None] - v).abs().mean() / (2 * v.mean()))


def test_ris_and_ros_match_a_linear_models_closed_form():
    """With logits (w·x, −w·x) and φ = w ⊙ x, moving only x_i by δ gives ‖φ − φ′‖ = |w_i δ|."""
    w, x = draws(6), draws(6, seed=1)
    points = torch.cat([x[None], x + 1e-3 * torch.eye(6)])
    logits, phi = torch.stack([points @ w, -points @ w], -1), points * w
    distance = torch.full((6,), 1e-3) / x.norm()
    assert ris(phi, distance, logits) == pytest.approx(w.abs().max() * x.norm() / (w * x).norm())
    assert ros(phi, logits) == pytest.approx((w @ x).abs() / (w * x).norm())


def test_a_neighbour_of_another_class_is_dropped_and_none_left_is_undefined():
    phi, distance = torch.tensor([[1.0], [1.5], [9.0]]), torch.tensor([0.1, 0.1])
    one_flips = torch.tensor([[1.0, 0], [2, 0], [0, 1]])
    assert ris(phi, distance, one_flips) == pytest.approx(5)
    assert ris(phi, distance, one_flips[[0, 2, 2]]).isnan()


def test_an_explanation_of_zeros_or_logits_that_do_not_move_are_undefined():
    logits = torch.tensor([[1.0, 0], [1, 0]])
    assert gini(torch.zeros(3)).isnan()
    assert ris(torch.zeros(2, 3), torch.ones(1), logits).isnan()
    assert ros(torch.tensor([[1.0], [2.0]]), logits).isnan()


def test_pearson_equals_scipys_and_is_undefined_for_a_constant():
    a, b = draws(5, 30), draws(5, 30, seed=1)
    np.testing.assert_allclose(pearson(a, b), stats.pearsonr(a, b, axis=1).statistic)
    assert pearson(torch.full((7,), 0.1), torch.arange(7.0)).isnan()


def test_true_effects_are_faithful_and_their_negation_is_not():
    cohort, sizes = toy_cohort(), FaithfulnessSettings(donors=300, share=0.5)
    people, donors = cohort.part("test"), cohort.fitting()
    swaps = swap_fields(people, Additive(), donors, 12, sizes, seed=0)
    numbers = cohort.values.assign(home=0).astype(float)
    effects = (
        numbers.loc[people.labels.index] - numbers.loc[donors.labels.index].mean()
    ).to_numpy()
    phi = torch.tensor(effects * Additive.weights)
    assert (swaps.subsets.sum(-1) == 2).all()
    assert swaps.faithfulness(phi).min() > 0.98
    assert swaps.faithfulness(-phi).max() < -0.98
    alone = swap_fields(people.select(people.labels.index[-1:]), Additive(), donors, 12, sizes, 0)
    assert torch.equal(alone.drops[0], swaps.drops[-1])


def test_the_noise_ceiling_is_what_the_truth_scores():
    truth = draws(1, 20_000)
    drops = truth[..., None] + 2 * draws(1, 20_000, 8, seed=1)
    ceiling = Swaps(torch.empty(0), drops).noise_ceiling()
    assert ceiling.item() == pytest.approx((1 / (1 + 4 / 8)) ** 0.5, abs=0.01)
