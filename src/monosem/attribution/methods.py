"""The seven layer methods. Each equals Captum's `Layer*` class on the whole model."""

import warnings
from functools import partial

import numpy as np
import torch
from captum.attr import DeepLiftShap, FeatureAblation, InputXGradient, IntegratedGradients
from jaxtyping import Float
from torch import Tensor

from monosem.attribution.patient import Patient
from monosem.attribution.site import PooledTail, Site, Units, tail_gradient
from monosem.core.devices import tokens_per_pass
from monosem.core.game import log_odds

ENTRIES = 2**26  # of a batch of perturbed copies, so that memory stays bounded


def activation(site: Site) -> Units:
    """Eq. 3: φ = a."""
    return site.value


def gradient_x_activation(site: Site) -> Units:
    """Eq. 4: φ = a ⊙ ∇f(a)."""
    return InputXGradient(site.tail).attribute(site.value.detach().requires_grad_())


def integrated_gradients(site: Site) -> Units:
    """φ = (a − ā) ⊙ ∫ ∇f, on the straight line from ā to a."""
    return IntegratedGradients(site.tail).attribute(
        site.value, site.reference, n_steps=site.settings.steps, internal_batch_size=_copies(site)
    )


def deeplift_shap(site: Site) -> Units:
    """DeepLIFT's multipliers times a − b, averaged over the baselines b."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Setting forward, backward hooks")
        value = site.value.detach().requires_grad_()
        return DeepLiftShap(site.tail).attribute(value, site.baselines)


def conductance(site: Site) -> Units:
    """φ = Σ ∇f(a_k) ⊙ (a_k+1 − a_k), as the input goes from x̄ to x in equal steps."""
    steps = site.settings.steps
    h = site.line((0,) * (steps + 1), tuple(k / steps for k in range(steps + 1)))
    phi, size = torch.zeros_like(site.value), _copies(site)
    for start in range(0, steps, size):
        part = h[start : start + size + 1]
        phi += (site.gradient(part[:-1]) * site.encode(part).diff(dim=0)).sum(0)
    return phi


def gradient_shap(site: Site) -> Units:
    """φ = E[(a − b) ⊙ ∇f], at random points between random baselines b and the input."""
    draws = np.random.RandomState(site.seed)  # Captum's generator and order of draws
    chosen = draws.choice(site.settings.baselines, site.settings.samples)
    h = site.line(tuple(chosen + 1), tuple(draws.uniform(size=len(chosen))))
    return (site.gradient(h) * (site.value - site.baselines[chosen])).mean(0, keepdim=True)


def feature_ablation(site: Site) -> Units:
    """Eq. 5 and 6: the fall in log-odds when one token, or one unit, is set to the reference."""
    tail = site.tail
    fall = _pooled_falls(site, tail) if isinstance(tail, PooledTail) else _deep_falls(site)
    # A token's score is shared among its units, so that their sum takes it once.
    return (fall[:, None] / site.value.shape[2] if site.by_token else fall).expand_as(site.value)


def _pooled_falls(site: Site, tail: PooledTail) -> Tensor:
    """Each token or unit moves the mean along its own direction, so one batch ablates them all."""
    change, pooled = (site.value - site.reference)[0], tail.pooled(site.value)
    moved = change.any(int(site.by_token)).nonzero()[:, 0]
    if site.by_token:
        shifts = change[moved] @ tail.directions / len(change)
    else:
        shifts = change.mean(0)[moved, None] * tail.directions[moved]
    falls = tail.from_pooled(pooled) - tail.from_pooled(pooled - shifts)
    return change.new_zeros(change.shape[not site.by_token]).index_copy(0, moved, falls)


def _deep_falls(site: Site) -> Tensor:
    """Each ablation costs a pass of the tail, which is too much for thousands of features.

    Those with the largest first-order fall are ablated, and the others keep that estimate.
    """
    ablate = partial(FeatureAblation(site.tail).attribute, site.value, site.reference)
    options = {"perturbations_per_eval": _copies(site)}
    if site.by_token:
        groups = torch.arange(site.value.shape[1], device=site.value.device)
        return ablate(feature_mask=groups[None, :, None], **options)[0, :, 0]
    fall = (tail_gradient(site.tail, site.value) * (site.value - site.reference)).sum(1)[0]
    rank = fall.abs().argsort(descending=True, stable=True).argsort()
    exact = ablate(feature_mask=rank.clamp(max=site.settings.ablations)[None, None], **options)
    return exact[0, 0].to(fall).where(rank < site.settings.ablations, fall)


def _copies(site: Site) -> int:
    if isinstance(site.tail, PooledTail):
        return max(1, min(128, ENTRIES // site.value.numel()))
    return max(1, tokens_per_pass(site.value.device) // site.value.shape[1])


def trace(patient: Patient) -> tuple[Float[Tensor, "fields features"], int, float]:
    """Integrated Gradients of each feature on each field's span, and the predicted class.

    The last is the change in that class's log-odds from the reference. What the scores leave of
    it belongs to the SAE's error, and to the special tokens if blocks follow the layer.
    """
    h, target = patient.states[0], patient.target
    site = patient.site(h, patient.line(patient.points[0], h), target, "sae")
    psi = integrated_gradients(site)[0]
    by_field = h.new_zeros(patient.fields, psi.shape[1]).index_add(0, patient.field, psi.to(h))
    own, start = log_odds(patient.logits(torch.cat([h[None], patient.start("reference")])), target)
    return by_field.detach().cpu(), target, float(own - start)
