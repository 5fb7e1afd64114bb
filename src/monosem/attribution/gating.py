"""TransMM and the feature-gradient gate: the equations that images share, and their use on text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from jaxtyping import Float
from torch import Tensor
from transformers import PreTrainedModel
from transformers.utils import ModelOutput

from monosem.attribution.patient import Patient
from monosem.classifier.encoders import eager_attention
from monosem.core.game import log_odds
from monosem.sae.model import SparseAutoencoder

Scores = Float[Tensor, "... tokens"]
States = Float[Tensor, "... tokens width"]
Relevance = Float[Tensor, "... tokens tokens"]
EPSILON = 1e-12
BASE = 10.0  # α, as the gating paper sets it for its two medical data sets
POINTS = 8  # at once: a long record's maps and their gradients take a gigabyte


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


def transmm(patient: Patient) -> Float[Tensor, "points content"]:
    """Gradient-weighted attention, rolled out from the tokens that the head reads."""
    return patient.once("attention", lambda: attention_scores(patient))["transmm"]


def gated_attention(patient: Patient) -> Float[Tensor, "points content"]:
    """The same, with the columns of the SAE's block scaled by the gate."""
    return patient.once("attention", lambda: attention_scores(patient))["gated_attention"]


def attention_scores(
    patient: Patient, base: float = BASE
) -> dict[str, Float[Tensor, "points content"]]:
    """`transmm` and `gated_attention` on the fields' tokens, for a patient and their neighbours.

    The rollout starts from the mean of the rows that the head pools. It leaves out R's identity,
    which would give every token the same score. No score is negative.
    """
    plain, gated, target, content = [], [], None, patient.content
    classifier, sae = patient.classifier, patient.sae
    assert sae, "the gate reads an SAE"
    pooled = content if classifier.pooling(patient.tokens) == "mean" else content.new_zeros(1)
    for x in patient.points.split(min(patient.per_pass, POINTS)):
        with attention_maps(classifier.encoder) as maps:
            h = patient.trunk(x.detach().requires_grad_())
            logits = patient.logits(h)
        if target is None:
            target = int(logits[0].argmax())
        gradient, *on_maps = torch.autograd.grad(log_odds(logits, target).sum(), [h, *maps])
        relevances = list(map(relevance, maps, on_maps))
        start = x.new_zeros(x.shape[:2]).index_fill(1, pooled, 1 / len(pooled))
        weights = torch.ones_like(start)  # special tokens are left alone
        weights[:, content] = gate(feature_gradient(sae, h.detach(), gradient)[:, content], base)
        windows = classifier.windows(patient.tokens.mask.expand(len(x), -1))
        start, gates = (
            windows.split(start) * windows.mask,
            {classifier.layer - 1: windows.split(weights)},
        )
        plain.append(windows.join(rollout(start, relevances, {})))
        gated.append(windows.join(rollout(start, relevances, gates)))
    found = {"transmm": plain, "gated_attention": gated}
    return {name: torch.cat(parts)[:, content].cpu() for name, parts in found.items()}
