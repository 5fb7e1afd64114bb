from dataclasses import replace

import pytest
import torch
from torch.autograd.functional import jacobian
from toys import toy_classifier, toy_cohort, toy_sae

from monosem.attribution import methods
from monosem.attribution.explaining import (
    LAYER_ROUTES,
    count_passes,
    explain,
    input_gradient,
    joint_passes,
    token_scores,
)
from monosem.attribution.explanations import Explanations
from monosem.attribution.games import occlusion
from monosem.attribution.gating import transmm
from monosem.attribution.patient import Patient, fit_reference, neighbourhood
from monosem.classifier.encoders import TINY
from monosem.classifier.model import blocks
from monosem.core.game import log_odds
from monosem.errors import UserError
from monosem.metrics.faithfulness import completeness_error
from monosem.settings import AttributionSettings

COHORT = toy_cohort()
SETTINGS = AttributionSettings(steps=3, samples=2, baselines=2, neighbours=2)
NAMES = ["activation", "conductance", "feature_ablation", "gradient_shap", "deeplift_shap"]
METHODS = {
    n: getattr(methods, n) for n in [*NAMES, "gradient_x_activation", "integrated_gradients"]
}


def toy_patient(settings=SETTINGS, encoder="tiny-modernbert", dtype=torch.float64):
    classifier = toy_classifier(COHORT, encoder, dtype)
    reference = fit_reference(classifier, COHORT.fitting(), settings, 0)
    tokens = classifier.tokenize(COHORT.records()[4:5])
    return Patient(classifier, tokens, reference, settings, 0, toy_sae(dtype=dtype))


def explained(ids, settings=SETTINGS, chosen=METHODS):
    patient = toy_patient(settings, dtype=torch.float32)
    model = patient.classifier, patient.sae, patient.reference
    return explain(COHORT.select(ids), chosen, *model, settings, 0, LAYER_ROUTES)


@pytest.mark.parametrize("sae_map", ["decoder", "encoder"])
def test_the_pull_backs_are_explicit_jacobian_products(sae_map):
    patient = toy_patient(SETTINGS.model_copy(update={"sae_map": sae_map}))
    sae, x = patient.sae, patient.points[0]

    def fixed(site):
        return site.value.new_tensor(range(site.value.numel())).sin().view_as(site.value)

    def trunk(x):
        return patient.classifier.trunk(x[None])[0, 1:-1]

    scores = token_scores(patient, {"fixed": fixed}, ["sae", "pullback"])
    scores["input_gradient", "input"] = input_gradient(patient)
    h, dh_dx = trunk(x), jacobian(trunk, x)
    psi = torch.arange(len(h) * 64).double().sin().view(len(h), 64)
    if sae_map == "decoder":  # Eq. 39
        on_hidden = torch.einsum("df,tf->td", sae.decoder.T, psi)
    else:  # Eq. 38
        on_hidden = torch.einsum("tf,tfsd->sd", psi, jacobian(sae.encode, h))
    target = int(patient.classifier(patient.tokens).argmax())
    directions = {
        ("fixed", "sae"): on_hidden,
        ("fixed", "pullback"): torch.arange(h.numel()).double().sin().view_as(h),
        ("input_gradient", "input"): jacobian(
            lambda h: log_odds(patient.classifier.head(h.mean(0)), target), h
        ),
    }
    for key, direction in directions.items():
        expected = torch.einsum("td,tdse,se->s", direction, dh_dx, x - patient.starts[0])
        assert expected.abs().max() > 1e-3
        torch.testing.assert_close(scores[key][0], expected[1:-1])


@pytest.mark.parametrize("encoder", TINY)
def test_no_tokens_score_cancels_to_round_off(encoder):
    """A sum that cancels is noise, and so differs between single and double precision."""
    found = []
    for dtype in (torch.float32, torch.float64):
        patient = toy_patient(encoder=encoder, dtype=dtype)
        found.append(token_scores(patient, METHODS, LAYER_ROUTES))
    is_value = patient.tokens.is_value[0, 1:-1]
    for (method, route), exact in found[1].items():
        scored = torch.ones_like(is_value) if route == "position" else is_value
        single, double = found[0][method, route][0, scored], exact[0, scored]
        assert (double != 0).all(), (method, route)
        assert (single - double).norm() < 0.01 * double.norm(), (method, route)
        assert (exact[0, ~scored] == 0).all()


def test_padding_and_batch_mates_do_not_change_attributions():
    together = explained(["p000", "p001", "p002", "p003"])
    row = int((together.field >= 0).sum(1).argmin())
    alone = explained([together.patients[row]])
    length = alone.field.shape[1]
    assert length < together.field.shape[1]
    for key, scores in alone.scores.items():
        assert torch.equal(together.scores[key][row, :, :length], scores[0])
        torch.testing.assert_close(
            together.by_field(together.scores[key])[row], alone.by_field(scores)[0]
        )


def test_a_fields_score_is_the_sum_over_its_span():
    found = explained(["p000", "p001"])
    scores = found.scores["conductance", "position"]
    expected = torch.stack([scores[1][:, found.field[1] == f].sum(1) for f in range(4)], 1)
    torch.testing.assert_close(found.by_field(scores)[1], expected)


def test_integrated_gradients_add_up_to_the_change_in_log_odds():
    found = explained(["p000", "p001"], SETTINGS.model_copy(update={"steps": 16}))
    assert completeness_error(found, "integrated_gradients", from_baselines=False) < 1e-3
    assert completeness_error(found, "activation", from_baselines=False) > 0.1


@pytest.mark.parametrize("kind", ["mean", "pad"])
def test_the_reference_keeps_the_wording_and_replaces_the_values(kind):
    patient = toy_patient(SETTINGS.model_copy(update={"reference": kind}))
    classifier, tokens, reference = patient.classifier, patient.tokens, patient.starts[:1]
    assert torch.equal(reference[~tokens.is_value], patient.points[:1][~tokens.is_value])
    train = classifier.tokenize(COHORT.part("train").records())
    train = replace(train, ids=train.ids * (kind == "mean"))
    expected = classifier.embed(train)[train.is_value & (train.field == 2)].mean(0)
    torch.testing.assert_close(reference[tokens.is_value & (tokens.field == 2)][0], expected)


def test_a_neighbour_lies_at_the_stated_share_of_each_tokens_norm():
    x = torch.ones(1, 3, 4000) * torch.tensor([1.0, 30.0, 2.0])[:, None]
    points = neighbourhood(x, torch.tensor([[True, True, False]]), SETTINGS, seed=0)
    shares = (points[1] - x[0]).norm(dim=1) / x[0].norm(dim=1)
    assert shares.tolist() == pytest.approx([0.05, 0.05, 0], rel=0.05)


def test_explanations_survive_saving(tmp_path):
    found = explained(["p000", "p001"])
    found.save(tmp_path / "scores")
    loaded = Explanations.load(tmp_path / "scores")
    assert (loaded.patients, list(loaded.scores)) == (found.patients, list(found.scores))
    torch.testing.assert_close(loaded.scores, found.scores, atol=0, rtol=0)


def test_a_method_that_returns_the_wrong_shape_is_named():
    with pytest.raises(UserError, match="'summed' returned shape"):
        explained(["p000"], chosen={"summed": lambda site: site.value.sum(-1)})
    with pytest.raises(UserError, match="'short' returned shape .* or 4 fields"):
        explained(["p000"], chosen={("short", "input"): lambda patient: torch.zeros(1, 3)})


def test_a_method_that_draws_at_random_gets_the_same_draws_at_neighbours_and_beside_any_other():
    def noise(site):
        return torch.rand_like(site.value)

    alone = explained(["p000"], chosen={"noise": noise}).scores["noise", "position"]
    beside = explained(["p000"], chosen={"other": noise, "noise": noise}).scores[
        "noise", "position"
    ]
    assert torch.equal(alone, beside)
    assert torch.equal(alone[0, 0], alone[0, 1])


def test_neighbours_in_separate_passes_get_the_same_scores(monkeypatch):
    chosen = METHODS | {("input_gradient", "input"): input_gradient}
    together = explained(["p000"], chosen=chosen)
    monkeypatch.setattr(Patient, "per_pass", 2)
    apart = explained(["p000"], chosen=chosen)
    torch.testing.assert_close(apart.scores, together.scores, atol=1e-4, rtol=1e-3)


def test_the_counted_passes_are_those_that_reach_the_encoders_first_block():
    patient = toy_patient(dtype=torch.float32)
    model = patient.classifier, patient.sae, patient.reference
    chosen = METHODS | {(f.__name__, "input"): f for f in (input_gradient, transmm, occlusion)}
    counted = count_passes(COHORT, chosen, *model, SETTINGS, ["position", "sae"])
    seen = []

    def watch(_, given):
        seen.append(len(given[0]))
        if given[0].requires_grad:
            given[0].register_hook(lambda gradient: seen.append(len(gradient)))

    def reached(methods, route):
        seen.clear()
        fresh = replace(patient, settings=SETTINGS.alone())
        with blocks(patient.classifier.encoder)[0].register_forward_pre_hook(watch):
            token_scores(fresh, methods, [route]) if route != "input" else methods(fresh)
        return sum(seen)

    for method, route, passes in counted[["method", "route", "passes"]].itertuples(index=False):
        own = chosen[method, route] if route == "input" else {method: chosen[method]}
        # Attention's gradient stops inside the first block, at its map.
        assert passes == reached(own, route) + (method == "transmm"), (method, route)
    assert joint_passes(counted, METHODS).to_dict() == {
        r: reached(METHODS, r) for r in ("position", "sae")
    }


@pytest.mark.parametrize("encoder", TINY)
def test_one_block_earlier_equals_a_backward_pass_through_the_whole_model(encoder):
    cohort, settings = toy_cohort(), AttributionSettings()
    classifier, person = toy_classifier(cohort, encoder, torch.float64), cohort.select(["p004"])
    reference = fit_reference(classifier, cohort.fitting(), settings, 0)
    chosen = {"gxa": methods.gradient_x_activation, "ablation": methods.feature_ablation}
    earlier = classifier.at(classifier.layer - 1)
    found = explain(person, chosen, earlier, None, reference, settings, 0, ["position"]).scores

    inputs = []
    classifier.requires_grad_()
    last = blocks(classifier.encoder)[-1]
    with last.register_forward_pre_hook(lambda _, given: inputs.append(given[0])):
        logits = classifier(classifier.tokenize(person.records()))
    (gradient,) = torch.autograd.grad(log_odds(logits, int(logits.argmax())), inputs[-1])
    expected = (gradient * inputs[-1]).sum(-1)[0, 1:-1]
    assert expected.abs().max() > 1e-4
    torch.testing.assert_close(found["gxa", "position"][0, 0], expected)
    assert found["ablation", "position"].abs().max() > 1e-4
