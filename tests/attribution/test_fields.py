"""The methods that score whole fields, and the trace through the features."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch
from toys import Additive, numbers_of, toy_classifier, toy_cohort, toy_sae

from monosem.attribution.explaining import explain
from monosem.attribution.games import occlusion, shapley_samples
from monosem.attribution.methods import trace
from monosem.attribution.patient import each_patient, fit_reference
from monosem.core.game import log_odds
from monosem.metrics.scores import paper_metrics
from monosem.settings import AttributionSettings

COHORT = toy_cohort()
PEOPLE = COHORT.part("test").sample(2, 0)
SETTINGS = AttributionSettings(steps=64, baselines=2, neighbours=2)


def patients(settings=SETTINGS):
    classifier = toy_classifier(COHORT)
    reference = fit_reference(classifier, COHORT.fitting(), settings, 0)
    return list(each_patient(PEOPLE, classifier, reference, settings, 0))


def test_occlusion_is_the_fall_when_one_span_is_set_to_the_reference():
    patient = patients()[1]
    model, tokens, phi = patient.classifier, patient.tokens, occlusion(patient)
    target = int(model(tokens).argmax())

    def odds(x):
        return log_odds(model.tail(model.trunk(x), tokens), target).item()

    for point, x in enumerate(patient.points.split(1)):
        spans = [(tokens.field == field)[..., None] for field in range(4)]
        falls = [odds(x) - odds(torch.where(span, patient.starts[:1], x)) for span in spans]
        assert phi[point].tolist() == pytest.approx(falls, abs=1e-5)


def test_field_scores_survive_being_put_on_tokens_and_absent_neighbours_are_undefined():
    own = patients()
    key, model = ("occlusion", "input"), (own[0].classifier, None, own[0].reference)
    found = explain(PEOPLE, {key: occlusion}, *model, SETTINGS, 0)
    whole = found.scores[key]
    assert torch.allclose(found.by_field(whole), torch.stack(list(map(occlusion, own))), atol=1e-6)
    assert not whole.mT[~found.is_value].any()
    alone = explain(PEOPLE, {key: occlusion}, *model, SETTINGS.alone(), 0)
    alone = found.with_scores(alone.scores).scores[key]
    assert torch.allclose(alone[:, 0], whole[:, 0], atol=1e-5)
    assert paper_metrics(found, alone)["ris"].isnan().all()


class Product(Additive):
    def odds(self, numbers):
        return numbers[:, 0] * numbers[:, 2] / 50 + numbers[:, 3] / 100


def test_sampled_shapley_values_approach_the_mean_over_every_order():
    person, donor = COHORT.select(["p004"]), COHORT.select(["p001"])
    gains = shapley_samples(person, Product(), donor, 300, seed=0)[0]
    exact, own = np.zeros(4), numbers_of(person)
    for order in permutations(range(4)):
        row = numbers_of(donor).copy()
        for field in order:
            before, row[0, field] = Product().odds(row), own[0, field]
            exact[field] += (Product().odds(row) - before).item() / 24
    assert gains.std(0)[0] > 0.05  # the orders differ
    np.testing.assert_allclose(gains.mean(0), exact, atol=4 * gains.std(0).max() / 300**0.5)
    np.testing.assert_allclose(gains.sum(1), exact.sum(), rtol=1e-4)


def test_a_patients_shapley_values_do_not_depend_on_the_others_or_the_global_seed():
    together = shapley_samples(PEOPLE, Product(), COHORT.fitting(), 3, 0)
    torch.manual_seed(5)
    last = PEOPLE.select(PEOPLE.labels.index[-1:])
    assert torch.equal(shapley_samples(last, Product(), COHORT.fitting(), 3, 0)[0], together[-1])


def test_a_trace_through_a_lossless_dictionary_adds_up_to_the_change_in_log_odds():
    sae = toy_sae(variant="standard")
    sae.encoder.copy_(torch.cat([torch.eye(32), -torch.eye(32)]))
    sae.decoder.copy_(sae.encoder)
    scores, _, change = trace(replace(patients()[0], sae=sae))
    assert scores.shape == (4, 64)
    assert scores.sum().item() == pytest.approx(change, rel=1e-3)
