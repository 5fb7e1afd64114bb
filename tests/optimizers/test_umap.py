"""umap-learn is the oracle. Its tests share one file because it compiles once in each process."""

from functools import cache

import numpy as np
import pytest
import torch
from sklearn.manifold import trustworthiness
from sklearn.preprocessing import minmax_scale

from monosem.optimizers import umap
from monosem.optimizers.train import feature_umap
from monosem.optimizers.umap import fuzzy_graph, umap_layouts
from monosem.settings import ConstraintSettings


def scores(n):
    """A bell, a long tail, two clusters and outliers on both sides."""
    draws = np.random.default_rng(0)
    bell, tail, clusters = draws.normal(size=n), draws.exponential(size=n), np.arange(n) % 2
    return np.stack([bell, tail, draws.normal(clusters, 0.1), draws.standard_t(2, n)], 1)


def fitted(x, neighbours=15, epochs=100):
    from umap import UMAP

    ranks = x.argsort(kind="stable").argsort() / (len(x) - 1)
    return UMAP(
        n_neighbors=min(neighbours, len(x) - 1),
        n_epochs=epochs,
        init=np.cos(np.pi * np.outer(ranks, [1, 2])),  # its eigensolver is not repeatable
        random_state=0,
        n_jobs=1,
        compatibility_layout=True,
    ).fit(minmax_scale(x)[:, None])


@cache
def oracles(n):
    return [fitted(x) for x in scores(n).T]


def losses(u, model):
    """UMAP's cross-entropy, and the loss that its negative sampling really minimises."""
    p = model.graph_.toarray()
    q = 1 / (1 + model._a * (np.square(u[:, None] - u).sum(-1) + 1e-3) ** model._b)
    pull, push = -(p * np.log(q)).sum(), -np.log1p(-q) * (1 - np.eye(len(u)))
    rate = model.negative_sample_rate * p.sum(1) / (2 * len(u))
    return np.array([pull + ((1 - p) * push).sum(), pull + (rate * push).sum()])


def dense_graph(ordered, neighbours):
    band = fuzzy_graph(ordered[:, None], min(neighbours, len(ordered) - 1))
    upper = sum(np.diag(weights[:, 0], s) for s, weights in enumerate(band, 1))
    return upper + upper.T


@pytest.mark.parametrize("n", [3, 4, 6, 17, 120])
def test_the_graph_is_umap_learns(n):
    for x in np.sort(scores(n), 0).T:
        # It drops the edges that would not be sampled once, so many epochs keep them.
        theirs = fitted(x, epochs=1000).graph_.toarray()
        np.testing.assert_allclose(dense_graph(x, 15), theirs, atol=2e-3)


def test_the_graph_is_umap_learns_at_ties_that_leave_no_choice_of_neighbours():
    x = np.repeat([0, 1, 2.5, 3, 7, 9.5], 2)
    theirs = fitted(x, neighbours=6, epochs=1000).graph_.toarray()
    np.testing.assert_allclose(dense_graph(x, 6), theirs, atol=2e-3)


@pytest.mark.parametrize("n", [4, 6, 17, 60, 200])
def test_the_descent_reaches_umap_learns_loss(n):
    def total(layouts):
        return sum(losses(u, model) for u, model in zip(layouts, oracles(n), strict=True))

    start, end = (total(umap_layouts(scores(n), 15, e, 0).swapaxes(0, 1)) for e in (0, 100))
    theirs = total([model.embedding_ for model in oracles(n)])
    assert end[0] == pytest.approx(theirs[0], rel=0.1)
    assert end[1] < 1.02 * theirs[1] < 0.97 * start[1]


@pytest.mark.parametrize("n", [60, 200])
def test_the_layouts_are_as_trustworthy_as_umap_learns(n):
    layouts = umap_layouts(scores(n), 15, 100, 0).swapaxes(0, 1)
    for x, u, model in zip(scores(n).T[..., None], layouts, oracles(n), strict=True):
        assert trustworthiness(x, u) > trustworthiness(x, model.embedding_) - 0.02


def test_the_descent_parts_two_clusters_that_the_start_joins():
    x = np.sort(scores(60)[:, [2]], 0)
    start, end = (umap_layouts(x, 15, epochs, 0)[:, 0] for epochs in (0, 100))
    before, after = (np.linalg.norm(np.diff(u, axis=0), axis=1) for u in (start, end))
    assert before[29] < 1 and after[29] > 3 * np.delete(after, 29).max()


def test_no_patient_of_a_large_group_is_thrown_far_from_the_rest():
    u = umap_layouts(scores(1500), 15, 100, 0)
    low, high = np.quantile(u, [0.01, 0.99], axis=0)
    assert (np.ptp(u, axis=0) < 1.3 * (high - low)).all()


@pytest.mark.parametrize("n", [3, 17, 61])
def test_a_layout_depends_on_its_own_scores_and_the_seed_alone(n, monkeypatch):
    x = np.column_stack([scores(n), np.zeros(n), scores(n).round()])
    together = umap_layouts(x, 15, 30, seed=0)
    assert np.isfinite(together).all()
    assert not np.array_equal(together, umap_layouts(x, 15, 30, seed=1))
    monkeypatch.setattr(umap, "CELLS", 1)  # each field by itself
    np.testing.assert_array_equal(together, umap_layouts(x * 2.0**-70, 15, 30, seed=0))


@pytest.mark.parametrize("field", range(3))
def test_the_constraints_layout_keeps_neighbourhoods_as_well_as_umap_learn(field):
    x, settings = scores(60)[:, [field]], ConstraintSettings()
    ours = feature_umap(torch.tensor(x), settings)[0].numpy()
    theirs = minmax_scale(fitted(x[:, 0], settings.neighbours, epochs=500).embedding_)
    assert trustworthiness(x, ours) > trustworthiness(x, theirs) - 0.02 > 0.9
    near = [np.linalg.norm(u[:, None] - u, axis=-1).argsort(1)[:, 1:6] for u in (ours, theirs)]
    shared = [len({*first} & {*second}) / 5 for first, second in zip(*near, strict=True)]
    assert np.mean(shared) > 0.65  # by chance, 5 in 59
