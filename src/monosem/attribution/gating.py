"""TransMM and the feature-gradient gate: the equations that text and images share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from jaxtyping import Float
from torch import Tensor
from transformers import PreTrainedModel
from transformers.utils import ModelOutput

from monosem.classifier.encoders import eager_attention
from monosem.sae.model import SparseAutoencoder

Scores = Float[Tensor, "... tokens"]
States = Float[Tensor, "... tokens width"]
Relevance = Float[Tensor, "... tokens tokens"]
EPSILON = 1e-12


@contextmanager
def attention_maps(encoder: PreTrainedModel) -> Iterator[list[Tensor]]:
    """A list that receives A for each call of a block. Fused attention never forms A."""
    maps: list[Tensor] = []

    def keep(_: object, given: object, found: ModelOutput) -> None:
        maps.extend(a for a in found.attentions or () if a is not None)  # of the blocks that ran

    with (
        eager_attention(encoder),
        encoder.register_forward_pre_hook(
            lambda _, given, named: (given, named | {"output_attentions": True}), with_kwargs=True
        ),
        encoder.register_forward_hook(keep),
    ):
        yield maps


def relevance(attention: Float[Tensor, "... heads tokens tokens"], gradient: Tensor) -> Relevance:
    """Ā, the mean over heads of ReLU(A ⊙ ∇A)."""
    return (attention.detach() * gradient).relu().mean(-3)


def feature_gradient(sae: SparseAutoencoder, x: States, gradient: States) -> Scores:
    """Eq. 6: s_t = g_t · (D f_t), the gradient along the bias-free reconstruction."""
    return (gradient * (sae.encode(x) @ sae.decoder) * sae.spread(x)).sum(-1)


def feature_shares(
    sae: SparseAutoencoder, x: States, gradient: States
) -> Float[Tensor, "... tokens features"]:
    """(Dᵀg_t)_k f_tk: what each feature adds to s_t."""
    return (gradient @ sae.decoder.T) * sae.encode(x) * sae.spread(x)


def median_mad(s: Scores) -> Scores:
    """Eq. 7 and 8: (s − median) / (1.4826 MAD + ε)."""
    offset = s - s.quantile(0.5, -1, keepdim=True)
    return offset / (1.4826 * offset.abs().quantile(0.5, -1, keepdim=True) + EPSILON)


def z_score(s: Scores) -> Scores:
    """(s − mean) / (SD + ε)."""
    return (s - s.mean(-1, keepdim=True)) / (s.std(-1, correction=0, keepdim=True) + EPSILON)


def min_max(s: Scores) -> Scores:
    """The least score at −1 and the greatest at 1."""
    low, high = s.aminmax(dim=-1, keepdim=True)
    return (2 * s - low - high) / (high - low + EPSILON)


NORMALISATIONS: dict[str, Callable[[Scores], Scores]] = {
    "median_mad": median_mad,
    "z_score": z_score,
    "min_max": min_max,
}


def gate(s: Scores, base: float, normalisation: str = "median_mad") -> Scores:
    """w_t = α ^ tanh(z_t), between 1/α and α."""
    return base ** NORMALISATIONS[normalisation](s).tanh()


def rollout(start: Scores, relevances: Sequence[Relevance], gates: Mapping[int, Scores]) -> Scores:
    """start · (R − I), where R ← R + Ā R from R = I, and a gate multiplies its block's columns.

    One row of R is enough, so this goes from the last block down with a vector.
    """
    added = torch.zeros_like(start)
    for block in reversed(range(len(relevances))):
        passed = ((start + added)[..., None, :] @ relevances[block])[..., 0, :]
        added = added + passed * gates.get(block, 1.0)
    return added
