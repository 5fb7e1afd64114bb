"""TransMM on the text encoder, plain and with the feature-gradient gate on the SAE's block."""

import torch
from jaxtyping import Float
from torch import Tensor

from monosem.attribution.gating import attention_maps, feature_gradient, gate, relevance, rollout
from monosem.attribution.patient import Patient
from monosem.classifier.odds import log_odds
from monosem.sae.model import SparseAutoencoder

BASE = 10.0  # α, as the gating paper sets it for its two medical data sets
POINTS = 8  # at once: a long record's maps and their gradients take a gigabyte


def attention_scores(
    patient: Patient, sae: SparseAutoencoder, base: float = BASE
) -> dict[str, Float[Tensor, "points content"]]:
    """`transmm` and `gated_attention` on the fields' tokens, for a patient and their neighbours.

    The rollout starts from the mean of the rows that the head pools. It leaves out R's identity,
    which would give every token the same score. No score is negative.
    """
    plain, gated, target, content = [], [], None, patient.content
    classifier = patient.classifier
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
        plain.append(rollout(start, relevances, {}))
        gated.append(rollout(start, relevances, {classifier.layer - 1: weights}))
    found = {"transmm": plain, "gated_attention": gated}
    return {name: torch.cat(parts)[:, content].cpu() for name, parts in found.items()}
