"""UMAP (McInnes et al., 2018) of many fields at once, each being one number a patient.

With a field's patients in order of score, a patient's neighbours are the next few on either side.
So the graph is a band, and all the pairs that lie a given number of places apart, in every field,
are two slices of one array. This is NumPy because its calls cost less than torch's on arrays so
small, and an element's rounding does not depend on its place in the array.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy import ndarray

A, B = 1.577, 0.895  # the curve that UMAP fits to its default min_dist
EXTENT = 10  # of the first layout
NEGATIVES = 5  # patients that one is pushed from, for each unit of weight in the graph
SOFTENING, LARGEST_PUSH, LEAST_WIDTH = 1e-3, 4, 1e-3  # umap-learn's guards
STRATA = 5  # of the distances in rank beyond the band; each gives one sample an epoch
CELLS = 2**14  # patients × fields laid out together, so that the arrays stay in the cache


def closeness(squared: Any) -> Any:
    """q = 1 / (1 + a·d^2b): how strongly the layout links two points at a squared distance."""
    return 1 / (1 + A * squared**B)


def umap_layouts(
    scores: Float[ndarray, "n fields"], neighbours: int, epochs: int, seed: int
) -> Float[ndarray, "n fields 2"]:
    """Each field's layout, which is the same whatever other fields are beside it.

    As in umap-learn, patients count as their own first neighbour.
    """
    n, fields = scores.shape
    order = scores.argsort(0, kind="stable")
    ordered = np.take_along_axis(scores, order, 0)
    layouts, width = np.empty((n, fields, 2)), max(1, CELLS // n)
    for first in range(0, fields, width):
        part = slice(first, first + width)
        graph = fuzzy_graph(ordered[:, part], min(neighbours, n - 1))
        u = _descend(graph, epochs, np.random.default_rng(seed))
        np.put_along_axis(layouts[:, part], order[:, part, None], np.moveaxis(u, 0, -1), 0)
    return layouts


def fuzzy_graph(ordered: Float[ndarray, "n fields"], neighbours: int) -> list[ndarray]:
    """p + pᵀ − p·pᵀ, where p_ij = exp(−(d_ij − ρ_i) / σ_i) for i's nearest neighbours.

    Entry s − 1 holds the weights between each patient and the one s places later.
    """
    n, reach = len(ordered), neighbours - 1
    span = np.ptp(ordered, axis=0)
    x = (ordered - ordered[0]) / np.where(span > 0, span, 1)
    padded = np.pad(x, [(reach, reach), (0, 0)], constant_values=np.inf)
    # Among equal scores, the nearest in rank are the neighbours.
    shifts = [shift for s in range(1, neighbours) for shift in (s, -s)]
    distances = np.stack([abs(padded[reach + s :][:n] - x) for s in shifts])
    nearest = distances.argsort(0, kind="stable")[:reach]
    p = np.zeros(distances.shape, np.float32)
    np.put_along_axis(p, nearest, _memberships(np.take_along_axis(distances, nearest, 0)), 0)
    pairs = [(p[2 * s - 2, :-s], p[2 * s - 1, s:]) for s in range(1, neighbours)]
    return [up + down - up * down for up, down in pairs]


def _memberships(distances: Float[ndarray, "others n fields"]) -> Float[ndarray, "others n fields"]:
    """ρ is the least positive distance, and σ is bisected until a patient's sum is log₂ k."""
    k = len(distances) + 1
    rho = np.where(distances > 0, distances, np.inf).min(0)
    unit = np.where(distances[-1] > 0, distances.sum(0) / k, 1)
    excess = ((rho - distances).clip(max=0) / unit).astype(np.float32)
    log_width, step = np.full(rho.shape, np.log(LEAST_WIDTH), np.float32), 16.0
    for _ in range(18):
        step /= 2
        wider = log_width + step
        short = np.exp(excess / np.exp(wider)).sum(0) < np.log2(k)
        log_width = np.where(short, wider, log_width)
    return np.exp(excess / np.exp(log_width))


def _descend(
    graph: list[ndarray], epochs: int, draws: np.random.Generator
) -> Float[ndarray, "2 n fields"]:
    """Descent on −Σ_{i≠j} [w_ij log q_ij + m·(deg_i + deg_j) / 4n · log(1 − q_ij)].

    On average, umap-learn's sampling of edges, each with m negatives, takes the same steps. Here
    the pairs within the band are all visited, and the others are sampled.
    """
    n, fields = len(graph[0]) + 1, graph[0].shape[1]
    degree = np.zeros((n, fields), np.float32)
    for s, weights in enumerate(graph, 1):
        degree[s:] += weights
        degree[:-s] += weights
    share = degree * (NEGATIVES / n / 2)
    # The graph's two slowest eigenvectors, which on a line are cosines.
    start = np.cos(np.pi * np.outer([1, 2], np.linspace(0, 1, n))) * EXTENT / 2
    u = start[..., None].repeat(fields, -1).astype(np.float32)
    for epoch in range(epochs):
        rate = 1 - epoch / epochs
        for s, count in _shifts(n, len(graph), draws):
            apart = u[:, s:] - u[:, :-s]
            squared = apart[0] ** 2 + apart[1] ** 2 + SOFTENING
            q = closeness(squared)
            apart *= 2 * B / squared
            move = (apart * q).clip(-LARGEST_PUSH, LARGEST_PUSH)
            move *= (share[s:] + share[:-s]) * (rate * count)
            if s <= len(graph):
                move -= apart * ((1 - q) * graph[s - 1] * (2 * rate))
            else:  # a sample that stands for many could throw a patient out of the edges' reach
                move = move.clip(-LARGEST_PUSH, LARGEST_PUSH)
            u[:, s:] += move
            u[:, :-s] -= move
    return u


def _shifts(n: int, reach: int, draws: np.random.Generator) -> Iterator[tuple[int, int]]:
    """An epoch's distances in rank, each with the number of distances that it stands for."""
    beyond = np.geomspace(reach + 1, n, STRATA + 1).round().astype(int)
    bounds = np.union1d(np.arange(1, reach + 1), beyond)
    shifts, counts = draws.integers(bounds[:-1], bounds[1:]), np.diff(bounds)
    return draws.permutation(np.stack([shifts, counts], 1)).tolist()
