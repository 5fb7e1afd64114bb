"""The seven layer methods. Each equals Captum's `Layer*` class on the whole model."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from captum.attr import DeepLiftShap, FeatureAblation, InputXGradient, IntegratedGradients

from monosem.attribution.site import PooledTail, Site, Units
from monosem.classifier.tokens import tokens_per_pass

Method = Callable[[Site], Units]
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
    return (site.gradient(h[:-1]) * site.encode(h).diff(dim=0)).sum(0, keepdim=True)


def gradient_shap(site: Site) -> Units:
    """φ = E[(a − b) ⊙ ∇f], at random points between random baselines b and the input."""
    draws = np.random.RandomState(site.seed)  # Captum's generator and order of draws
    chosen = draws.choice(len(site.baselines), site.settings.samples)
    h = site.line(tuple(chosen + 1), tuple(draws.uniform(size=len(chosen))))
    return (site.gradient(h) * (site.value - site.baselines[chosen])).mean(0, keepdim=True)


def feature_ablation(site: Site) -> Units:
    """Eq. 5 and 6: the fall in log-odds when one token, or one unit, is set to the reference."""
    _, tokens, units = site.value.shape
    if site.by_token:
        groups = torch.arange(tokens, device=site.value.device)[None, :, None]
        repeated = FeatureAblation(site.tail).attribute(
            site.value, site.reference, feature_mask=groups, perturbations_per_eval=_copies(site)
        )
        return repeated / units  # so that the sum over units takes the token's score once
    # Thousands of features are too many for a loop. Each moves the pooled state along its own
    # direction, so all are ablated in one batch.
    tail = site.tail
    assert isinstance(tail, PooledTail)
    change = (site.value - site.reference).mean(1)[0]
    moved, pooled = change.nonzero()[:, 0], tail.pooled(site.value)
    ablated = tail.from_pooled(pooled - change[moved, None] * tail.directions[moved])
    fall = torch.zeros_like(change).index_copy(0, moved, tail.from_pooled(pooled) - ablated)
    return fall.expand_as(site.value)


def _copies(site: Site) -> int:
    if isinstance(site.tail, PooledTail):
        return max(1, min(128, ENTRIES // site.value.numel()))
    return max(1, tokens_per_pass(site.value.device) // site.value.shape[1])
