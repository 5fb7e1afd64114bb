import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from toys import toy_sae

from monosem.attribution import gating
from monosem.attribution.gating import NORMALISATIONS, gate, rollout

quick = settings(max_examples=30, derandomize=True, deadline=None, database=None)


@quick
@given(st.integers(1, 5), st.integers(2, 9), st.integers(0, 999))
def test_the_vector_rollout_equals_the_matrix_product(blocks, tokens, seed):
    torch.manual_seed(seed)
    relevances, start = torch.rand(blocks, tokens, tokens).double(), torch.rand(tokens).double()
    gates = {b: 3 * torch.rand(tokens).double() for b in range(blocks) if torch.rand(()) < 0.6}
    product = identity = torch.eye(tokens).double()
    for block, a in enumerate(relevances):
        product = product + (a @ gates[block].diag() if block in gates else a) @ product
    torch.testing.assert_close(rollout(start, relevances, gates), start @ (product - identity))


def test_the_normalisations_agree_with_scipy():
    s = np.random.default_rng(0).standard_t(2, 48)
    mad = stats.median_abs_deviation(s, scale="normal")
    expected = {
        "median_mad": (s - np.median(s)) / mad,
        "z_score": stats.zscore(s),
        "min_max": np.interp(s, [s.min(), s.max()], [-1, 1]),
    }
    for name, normalise in NORMALISATIONS.items():
        assert normalise(torch.tensor(s)).numpy() == pytest.approx(expected[name], rel=1e-5)


@pytest.mark.parametrize("normalisation", NORMALISATIONS)
@quick
@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=12), st.floats(1, 20))
def test_gates_keep_the_order_and_lie_between_the_base_and_its_inverse(normalisation, s, base):
    w = gate(torch.tensor(sorted(s)), base, normalisation)
    assert (w.diff() >= -1e-5).all()
    assert 0.9999 / base <= w.min() <= w.max() <= 1.0001 * base


def test_a_zero_mad_gives_finite_gates():
    assert gate(torch.tensor([0.0, 0, 0, 0, 0, 3, -2]), 10).tolist() == pytest.approx(
        [1, 1, 1, 1, 1, 10, 0.1]
    )
    for normalisation in NORMALISATIONS:
        assert gate(torch.zeros(4), 10, normalisation).tolist() == [1, 1, 1, 1]


def test_per_feature_scores_sum_to_equation_6():
    sae, (x, g) = toy_sae(dtype=torch.float64), torch.randn(2, 7, 32).double()
    features = sae.encode(x)
    bias_free = sae.decode(features) - sae.decode(0 * features)
    shares = gating.feature_shares(sae, x, g)
    assert torch.equal(shares != 0, features != 0)
    torch.testing.assert_close(shares.sum(-1), (g * bias_free).sum(-1))
    torch.testing.assert_close(gating.feature_gradient(sae, x, g), (g * bias_free).sum(-1))
