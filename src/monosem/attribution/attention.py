"""TransMM on the text encoder, plain and with the feature-gradient gate on its last block."""

import torch
from jaxtyping import Float
from torch import Tensor

from monosem.attribution.gating import attention_maps, feature_gradient, gate, relevance, rollout
from monosem.attribution.patient import Patient
from monosem.sae.model import SparseAutoencoder

BASE = 10.0  # α, as the gating paper sets it for its two medical data sets


def attention_scores(
    patient: Patient, sae: SparseAutoencoder, base: float = BASE
) -> dict[str, Float[Tensor, "points content"]]:
    """`transmm` and `gated_attention` on the fields' tokens, for a patient and their neighbours.

    The classifier pools by the mean, so the rollout starts from the mean of the pooled rows. It
    leaves out R's identity, which would give every token the same score. No score is negative.
    """
    plain, gated, target, content = [], [], None, patient.content
    for x in patient.points.split(patient.per_pass):
        with attention_maps(patient.classifier.encoder) as maps:
            h = patient.trunk(x.detach().requires_grad_())
        if target is None:
            target = int(patient.classifier.head(h[0].mean(0)).argmax())
        gradient, *on_maps = torch.autograd.grad(patient.tail(target)(h).sum(), [h, *maps])
        relevances = list(map(relevance, maps, on_maps))
        start = x.new_zeros(x.shape[:2]).index_fill(1, content, 1 / len(content))
        weights = torch.ones_like(start)  # special tokens are left alone
        weights[:, content] = gate(feature_gradient(sae, h.detach(), gradient), base)
        plain.append(rollout(start, relevances, {}))
        gated.append(rollout(start, relevances, {len(maps) - 1: weights}))
    found = {"transmm": plain, "gated_attention": gated}
    return {name: torch.cat(parts)[:, content].cpu() for name, parts in found.items()}
