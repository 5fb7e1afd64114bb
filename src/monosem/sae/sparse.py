"""Products with a matrix that has a few entries a row, which is what makes TopK cheap to train.

They rest on `embedding_bag`, which the CPU, CUDA and MPS all have, and none waits for the device.
"""

from collections.abc import Sequence
from math import log2
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag

Entries = Float[Tensor, " entries"]
ByRow = Float[Tensor, "rows width"]
ByFeature = Float[Tensor, "features width"]


def largest(scores: Float[Tensor, "... n"], k: int) -> Int[Tensor, "... k"]:
    """Where the k largest scores are, in no order.

    They all lie in the k groups whose maxima are largest, and maxima are far cheaper than `topk`.
    """
    scores, n = scores.detach(), scores.shape[-1]
    if n < 16 * k:
        return scores.topk(k, sorted=False).indices
    size = 2 ** round(log2(n / k) / 2)  # about as many groups as candidates, in whole vectors
    groups, every = n // size, torch.arange(n, device=scores.device)
    whole = groups * size
    maxima = scores[..., :whole].unflatten(-1, (size, groups)).amax(-2)
    members = maxima.topk(k, sorted=False).indices[..., None, :] + every[:whole:groups, None]
    candidates = torch.cat([members.flatten(-2), every[whole:].expand(*scores.shape[:-1], -1)], -1)
    return candidates.gather(-1, scores.gather(-1, candidates).topk(k, sorted=False).indices)


class Pattern:
    """Where the entries of a rows × features matrix A are. Its blocks lie one below the other."""

    def __init__(self, blocks: Sequence[Int[Tensor, "tokens _"]], features: int) -> None:
        tokens, device = len(blocks[0]), blocks[0].device
        rows = torch.arange(len(blocks) * tokens, device=device)
        spread = zip(rows.view(-1, tokens, 1), blocks, strict=True)
        row = torch.cat([own.expand_as(block).flatten() for own, block in spread])
        self.feature = torch.cat([block.flatten() for block in blocks])
        self._row_starts = torch.searchsorted(row, rows)
        ordered, self._order = self.feature.sort(stable=True)
        self._feature_starts = torch.searchsorted(ordered, torch.arange(features, device=device))
        self._rows_by_feature = row[self._order]

    def times(self, a: Entries, m: ByFeature) -> ByRow:
        """A M."""
        return embedding_bag(self.feature, m, self._row_starts, mode="sum", per_sample_weights=a)

    def transposed_times(self, a: Entries, m: ByRow) -> ByFeature:
        """Aᵀ M."""
        rows, starts = self._rows_by_feature, self._feature_starts
        return embedding_bag(rows, m, starts, mode="sum", per_sample_weights=a[self._order])

    def per_feature(self, a: Entries) -> Float[Tensor, " features"]:
        """The sums of A's columns."""
        return a.new_zeros(len(self._feature_starts)).index_add(0, self.feature, a)

    def encode(self, known: Entries, x: ByRow, encoder: ByFeature, bias: Tensor) -> Entries:
        """These entries of x Eᵀ + b. Their values are known already, and get a gradient here."""
        return _Encoded.apply(known, x, encoder, bias, self)

    def decode(self, a: Entries, decoder: ByFeature) -> ByRow:
        """A D. `embedding_bag` has a gradient for D too, but a slower one than Aᵀ g."""
        return _Decoded.apply(self.times(a, decoder.detach()), a.detach(), decoder, self)


class _Encoded(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, known: Entries, x: ByRow, encoder: ByFeature, bias: Tensor, pattern: Pattern
    ) -> Entries:
        ctx.save_for_backward(x, encoder)
        ctx.pattern = pattern
        return known.clone()

    @staticmethod
    def backward(ctx: Any, g: Entries) -> tuple[Tensor | None, ...]:
        # Detached, since `embedding_bag` otherwise prepares for a gradient of its own.
        x, encoder, pattern = *(saved.detach() for saved in ctx.saved_tensors), ctx.pattern
        on_x, on_encoder = pattern.times(g, encoder), pattern.transposed_times(g, x)
        return None, on_x, on_encoder, pattern.per_feature(g), None


class _Decoded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, known: ByRow, a: Entries, decoder: ByFeature, pattern: Pattern) -> ByRow:
        ctx.save_for_backward(a)
        ctx.pattern = pattern
        return known.clone()

    @staticmethod
    def backward(ctx: Any, g: ByRow) -> tuple[Tensor | None, ...]:
        return g, None, ctx.pattern.transposed_times(*ctx.saved_tensors, g), None
