import pytest
import torch
from scipy import stats
from toys import toy_classifier, toy_cohort, toy_sae

from monosem.attribution.gating import attention_scores
from monosem.attribution.patient import Patient, fit_reference
from monosem.classifier.encoders import TINY
from monosem.core.game import log_odds
from monosem.settings import AttributionSettings

COHORT, SETTINGS = toy_cohort(), AttributionSettings(baselines=2, neighbours=2)
SAE = toy_sae(dtype=torch.float64)


def toy_patient(encoder):
    classifier = toy_classifier(COHORT, encoder, torch.float64)
    reference = fit_reference(classifier, COHORT.fitting(), SETTINGS, 0)
    tokens = classifier.tokenize(COHORT.records()[4:5])
    return Patient(classifier, tokens, reference, SETTINGS, 0, SAE)


@pytest.mark.parametrize("encoder", TINY)
def test_both_scores_equal_the_matrix_form_on_the_models_own_attention(encoder, monkeypatch):
    if encoder == "tiny-modernbert":  # a window shorter than the record
        monkeypatch.setitem(TINY, encoder, TINY[encoder] | {"local_attention": 8})
    patient = toy_patient(encoder)
    classifier, tokens = patient.classifier, patient.tokens
    before = classifier(tokens)
    found = attention_scores(patient, base=5)
    assert classifier.encoder.config._attn_implementation == "sdpa"
    assert torch.equal(classifier(tokens), before)

    classifier.requires_grad_().encoder.set_attn_implementation("eager")
    out = classifier.encoder(input_ids=tokens.ids, output_attentions=True)
    h, maps = out.last_hidden_state, out.attentions
    assert len(maps) == 2
    assert bool(maps[1][0, 0, 0, -1] == 0) == (encoder == "tiny-modernbert")
    odds = log_odds(classifier.tail(h, tokens), int(before.argmax()))
    g, *on_maps = torch.autograd.grad(odds, [h, *maps])
    s = (g * (SAE.encode(h) @ SAE.decoder)).sum(-1)[0, 1:-1].detach()
    z = (s - s.quantile(0.5)) / stats.median_abs_deviation(s.numpy(), scale="normal")
    first, last = (
        (a * d).clamp(min=0).mean(1)[0].detach() for a, d in zip(maps, on_maps, strict=True)
    )
    eye, w = torch.eye(len(first)), torch.nn.functional.pad(5 ** z.tanh(), (1, 1), value=1)
    for method, top in (("transmm", last), ("gated_attention", last @ w.diag())):
        expected = ((eye + top) @ (eye + first) - eye)[1:-1, 1:-1].mean(0)
        assert found[method].shape == (3, len(expected))
        torch.testing.assert_close(found[method][0], expected, rtol=1e-4, atol=1e-9)
    assert not torch.allclose(*found.values(), rtol=0.1)


def test_a_base_of_one_gives_transmm_on_text():
    assert torch.equal(*attention_scores(toy_patient("tiny-bert"), base=1).values())


def test_neighbours_in_separate_passes_get_the_same_scores(monkeypatch):
    patient = toy_patient("tiny-albert")
    together = attention_scores(patient)
    monkeypatch.setattr(Patient, "per_pass", 1)
    torch.testing.assert_close(attention_scores(patient), together)
