"""The methods, run on the tail, against Captum's Layer* classes on the whole model."""

import numpy as np
import pytest
import torch
from captum import attr
from torch import nn
from toys import saved_classifier, toy_classifier, toy_cohort, toy_sae

from monosem.attribution import methods
from monosem.attribution.patient import Patient, fit_reference
from monosem.classifier.bring import starting_classifier
from monosem.classifier.encoders import TINY
from monosem.settings import AttributionSettings, ClassifierSettings

pytestmark = pytest.mark.filterwarnings("ignore:Setting forward, backward hooks")
SETTINGS = AttributionSettings(steps=6, samples=4, baselines=3, neighbours=1)
TARGET, SEED = 1, 7


class Whole(nn.Module):
    """From x to the log-odds, with `layer` marking the hidden units or the spliced features."""

    def __init__(self, classifier, tokens, sae):
        super().__init__()
        self.tokens, self.held = tokens, None
        self.classifier, self.sae, self.layer = classifier, sae, nn.Identity()

    def forward(self, x):
        states = self.classifier.trunk(x)
        held = states if self.held is None else self.held.expand_as(states)
        h, own = states[:, 1:-1], held[:, 1:-1]
        if self.sae is None:
            h = self.layer(h)
        else:
            error = (own - self.sae.decode(self.sae.encode(own))).detach()
            h = self.sae.decode(self.layer(self.sae.encode(h))) + error
        states = torch.cat([held[:, :1], h, held[:, -1:]], 1)
        return self.classifier.tail(states, self.tokens).softmax(-1)[:, TARGET].logit()


@pytest.fixture(
    scope="module",
    params=[
        (e, route)
        for e in [*TINY, "bert", "distilbert"]
        for route in ("position", "pullback", "sae")
    ],
    ids="-".join,
)
def case(request, tmp_path_factory):
    encoder, route = request.param
    cohort = toy_cohort(classes=("a", "b", "c"))
    if encoder in TINY:
        classifier = toy_classifier(cohort, encoder, torch.float64)
    else:  # with a head of its own, and so a block in the tail
        folder = saved_classifier(tmp_path_factory.mktemp("model"), cohort, encoder)
        classifier = starting_classifier(ClassifierSettings(encoder=folder), cohort, 0)
        classifier.to("cpu", torch.float64)
    reference = fit_reference(classifier, cohort.fitting(), SETTINGS, 0)
    tokens = classifier.tokenize(cohort.part("test").records()[:1])
    sae = toy_sae(dtype=torch.float64) if route == "sae" else None
    patient = Patient(classifier, tokens, reference, SETTINGS, SEED, sae)
    x = patient.points[:1]
    h = patient.trunk(x)[0]
    site = patient.site(h, patient.line(x[0], h), TARGET, route)
    whole = Whole(classifier, tokens, sae)
    return site, (whole, whole.layer), x.clone().requires_grad_(), patient.starts


def same(ours, captums):
    assert captums.abs().max() > 1e-4
    torch.testing.assert_close(ours.detach(), captums.detach().to(ours), atol=2e-7, rtol=1e-5)


def test_the_splice_leaves_the_prediction_alone(case):
    site, (whole, _), x, _ = case
    same(site.tail(site.value), Whole(whole.classifier, whole.tokens, None)(x))


def test_activation(case):
    site, model, x, _ = case
    same(methods.activation(site), attr.LayerActivation(*model).attribute(x))


def test_gradient_x_activation(case):
    site, model, x, _ = case
    same(methods.gradient_x_activation(site), attr.LayerGradientXActivation(*model).attribute(x))


def test_integrated_gradients(case):
    site, model, x, starts = case
    expected = attr.LayerIntegratedGradients(*model).attribute(x, starts[:1], n_steps=6)
    same(methods.integrated_gradients(site), expected)


def test_conductance(case):
    site, model, x, starts = case
    path = {"n_steps": 6, "method": "riemann_trapezoid"}
    same(methods.conductance(site), attr.LayerConductance(*model).attribute(x, starts[:1], **path))


def test_gradient_shap(case):
    site, model, x, starts = case
    np.random.seed(SEED)
    same(methods.gradient_shap(site), attr.LayerGradientShap(*model).attribute(x, starts[1:], 4))


def test_deeplift_shap(case, monkeypatch):
    site, model, x, starts = case
    # Special tokens and the SAE's error stay the patient's under a baseline. BERT's tanh notices.
    monkeypatch.setattr(model[0], "held", model[0].classifier.trunk(x).detach())
    same(methods.deeplift_shap(site), attr.LayerDeepLiftShap(*model).attribute(x, starts[1:]))


def test_feature_ablation(case):
    site, model, x, starts = case
    _, tokens, units = site.value.shape
    groups = (
        torch.arange(tokens)[None, :, None] if site.by_token else torch.arange(units)[None, None]
    )
    reference = attr.LayerActivation(*model).attribute(starts[:1])
    expected = attr.LayerFeatureAblation(*model).attribute(x, reference, layer_mask=groups)
    ours = methods.feature_ablation(site)
    same(ours.sum(-1), expected[..., 0]) if site.by_token else same(ours, expected)
