import numpy as np
import pytest
import torch
from optimizers.synthetic import fit, held_out_terms

from monosem.optimizers import train as constraint
from monosem.optimizers.train import affinities, feature_umap, layout_gradient, linear_penalty
from monosem.optimizers.umap import A, B
from monosem.settings import ConstraintSettings

SETTINGS = ConstraintSettings()


def scores(n=60):
    """A bell, a long tail and two clusters."""
    draws = np.random.default_rng(0)
    columns = draws.normal(size=n), draws.exponential(size=n), draws.normal(np.arange(n) % 2, 0.1)
    return torch.tensor(np.stack(columns, 1))


def cross_entropy(u, p):
    squared = (u[:, :, None] - u[:, None]).square().sum(-1) + constraint.SOFTENING
    q = 1 / (1 + A * squared**B)
    return -(p * q.log() + (1 - p) * (1 - q).log()).triu(1).sum()


def test_the_layouts_gradient_is_that_of_the_cross_entropy():
    p = affinities(constraint.min_max(scores(12).T, -1), neighbours=4)
    u = torch.randn(3, 12, 2, generator=torch.Generator().manual_seed(0)).double().requires_grad_()
    torch.testing.assert_close(layout_gradient(u, p), *torch.autograd.grad(cross_entropy(u, p), u))


@pytest.mark.parametrize("n", [6, 24, 128])
def test_each_step_of_the_descent_lowers_the_cross_entropy(n, monkeypatch):
    losses = []

    def watched(u, p):
        losses.append(cross_entropy(u, p).item())
        return layout_gradient(u, p)

    monkeypatch.setattr(constraint, "layout_gradient", watched)
    feature_umap(scores(n), SETTINGS)
    assert len(losses) == SETTINGS.steps
    assert (np.diff(losses) < 0).all()


def test_the_penaltys_gradient_matches_finite_differences():
    def penalty(phi):
        return linear_penalty(feature_umap(phi, SETTINGS), SETTINGS.variance_floor)

    assert torch.autograd.gradcheck(penalty, scores(10).requires_grad_())


def test_a_fields_layout_ignores_its_scale_the_other_fields_and_the_patients_order():
    alone = feature_umap(30 * scores()[:, 1:2].flip(0) - 7, SETTINGS)[0].flip(0)
    torch.testing.assert_close(alone, feature_umap(scores(), SETTINGS)[1])


def test_the_penalty_is_zero_on_the_diagonal_and_grows_off_it():
    line = torch.tensor([0.0, 0.5, 1.0])[None]
    assert linear_penalty(torch.stack([line, line], -1), floor=0.05) == 0
    assert linear_penalty(torch.stack([line, 1 - line], -1), 0.05).item() == pytest.approx(2 / 3)


def test_the_variance_floor_makes_a_collapse_cost_more_than_any_honest_layout():
    flat = torch.ones(60, 1, requires_grad=True)
    collapsed = linear_penalty(feature_umap(flat, SETTINGS), SETTINGS.variance_floor)
    collapsed.backward()
    assert (
        collapsed == 1 > linear_penalty(feature_umap(scores(), SETTINGS), SETTINGS.variance_floor)
    )
    assert flat.grad.isfinite().all()


def test_the_variance_floor_pushes_a_shrunken_layout_apart():
    u = torch.tensor([[[0.45, 0.45], [0.55, 0.55]]], requires_grad=True)
    linear_penalty(u, floor=0.05).backward()
    assert (u.grad[0, 0] > 0).all() and (u.grad[0, 1] < 0).all()


def test_the_penalty_falls_in_training_and_ends_below_teos():
    lambdas = {"ris": 0.05, "ros": 0.05, "umap": 5}
    curve = fit("teo_umap", checks=4, lambdas=lambdas)[1]
    penalty = curve.query("part == 'validation' and metric == 'umap'").value
    assert penalty.iloc[-1] < 0.9 * penalty.iloc[0]  # the first check ends the head start
    assert penalty.iloc[-1] < 0.9 * held_out_terms(fit("teo", lambdas=lambdas)[1]).umap
