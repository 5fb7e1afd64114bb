"""Stability is measured in a precision whose rounding is far below the neighbours' noise."""

from contextlib import nullcontext

import pytest
import torch
from toys import toy_classifier, toy_cohort, toy_sae

from monosem.attribution import methods
from monosem.attribution.explaining import LAYER_ROUTES, explain, input_gradient
from monosem.attribution.gating import gated_attention, transmm
from monosem.attribution.patient import fit_reference
from monosem.core.devices import best_device
from monosem.settings import AttributionSettings

COHORT, SETTINGS = toy_cohort(), AttributionSettings(steps=4, samples=2, neighbours=2)
NAMES = ["conductance", "feature_ablation", "gradient_shap", "integrated_gradients"]


def explained(encoder, device, dtype):
    classifier = toy_classifier(COHORT, encoder).to(device, dtype)
    reference = fit_reference(classifier, COHORT.fitting(), SETTINGS, 0)
    model, chosen = (
        (classifier, toy_sae().to(device, dtype)),
        {n: getattr(methods, n) for n in NAMES},
    )
    chosen |= {(f.__name__, "input"): f for f in (input_gradient, transmm, gated_attention)}
    return explain(COHORT.select(["p004"]), chosen, *model, reference, SETTINGS, 0, LAYER_ROUTES)


def rounding_share(encoder, device, context=nullcontext):
    """The largest error against double precision, over the change that a neighbour causes."""
    exact = explained(encoder, "cpu", torch.float64)
    with context():
        found = explained(encoder, device, torch.float32)
    pairs = [(found.logits, exact.logits)]
    pairs += [
        (found.by_field(found.scores[key]), exact.by_field(scores))
        for key, scores in exact.scores.items()
    ]
    return max(
        float((own - true).norm(dim=-1).max() / (true[:, 1:] - true[:, :1]).norm(dim=-1).max())
        for own, true in pairs
    )


@pytest.mark.parametrize("encoder", ["tiny-modernbert", "tiny-bert"])
def test_rounding_is_a_hundredth_of_a_neighbours_effect_on_this_machines_device(encoder):
    assert rounding_share(encoder, best_device()) < 0.01


def test_bfloat16_would_not_do():
    assert rounding_share("tiny-bert", "cpu", lambda: torch.autocast("cpu", torch.bfloat16)) > 0.05
