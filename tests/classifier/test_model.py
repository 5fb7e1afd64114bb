import numpy as np
import pytest
import torch
from toys import toy_classifier, toy_cohort

from monosem.classifier.activations import activations
from monosem.classifier.encoders import TINY
from monosem.classifier.finetune import fine_tune
from monosem.classifier.model import Classifier
from monosem.classifier.quality import (
    chance_probabilities,
    classification_quality,
    logistic_probabilities,
)
from monosem.core.devices import ConvolvedLinear
from monosem.core.game import log_odds
from monosem.settings import ClassifierSettings

COHORT = toy_cohort()


@pytest.mark.parametrize("encoder", TINY)
def test_padding_and_batch_mates_do_not_change_logits(encoder):
    classifier, records = toy_classifier(COHORT, encoder), COHORT.records()[:8]
    assert not classifier.tokenize(records).mask.all()
    alone = torch.cat([classifier.logits([record]) for record in records])
    torch.testing.assert_close(classifier.logits(records), alone, atol=1e-5, rtol=0)


@pytest.mark.parametrize("encoder", TINY)
def test_the_trunk_of_the_embedding_is_the_encoder(encoder):
    classifier = toy_classifier(COHORT, encoder)
    tokens = classifier.tokenize(COHORT.records()[:1])
    expected = classifier.encoder(tokens.ids).last_hidden_state
    torch.testing.assert_close(classifier.trunk(classifier.embed(tokens)), expected)


@pytest.mark.parametrize("encoder", TINY)
def test_a_saved_classifier_predicts_the_same(encoder, tmp_path):
    classifier = toy_classifier(COHORT, encoder)
    classifier.save(tmp_path / "model")
    loaded = Classifier.load(tmp_path / "model").cpu()
    assert torch.equal(loaded.logits(COHORT.records()), classifier.logits(COHORT.records()))


def test_the_convolved_layer_is_a_linear_layer():
    torch.manual_seed(0)
    layer, x = ConvolvedLinear(48, 80), torch.randn(3, 500, 48, requires_grad=True)
    results = [layer(x), x @ layer.weight.T + layer.bias]
    torch.testing.assert_close(*results, atol=1e-5, rtol=0)
    gradients = [torch.autograd.grad(y.square().mean(), [x, layer.weight]) for y in results]
    torch.testing.assert_close(*gradients, atol=1e-7, rtol=1e-4)


def test_activations_hold_no_padding_or_special_token():
    classifier = toy_classifier(COHORT)
    found = activations(classifier, COHORT)
    lengths = [len(classifier.tokenizer.encode(r.text)) - 2 for r in COHORT.records()]
    assert found.record.bincount().tolist() == lengths
    pooled = classifier.head(found.record_means(found.h))
    torch.testing.assert_close(pooled, classifier.logits(COHORT.records()), atol=1e-5, rtol=0)


def test_fine_tuning_learns_keeps_its_best_check_and_repeats():
    cohort = toy_cohort(400)
    train, validation, test = map(cohort.part, ["train", "validation", "test"])
    settings = ClassifierSettings(encoder="tiny-bert", min_steps=150, learning_rate=3e-3)
    logits = []
    for _ in range(2):
        classifier = Classifier.untrained(settings.encoder, train, seed=0)
        curve = fine_tune(classifier, train, validation, settings, seed=0)
        logits.append(classifier.logits(test.records()))
    assert logits[0].argmax(1).tolist() == test.targets()
    torch.testing.assert_close(*logits)
    kept = classifier.logits(validation.records())
    loss = torch.nn.functional.cross_entropy(kept, torch.tensor(validation.targets()))
    assert loss.item() == pytest.approx(curve.validation.min())


def test_log_odds_is_the_logit_of_the_probability():
    logits = torch.tensor([[2.0, -1.0, 0.5]])
    torch.testing.assert_close(log_odds(logits, 2), logits.softmax(-1)[:, 2].logit())


def test_the_regression_finds_the_signal_and_chance_does_not():
    train, test = COHORT.part("train"), COHORT.part("test")
    auc = [
        classification_quality(test.targets(), model(train, test))["roc_auc"]
        for model in (logistic_probabilities, chance_probabilities)
    ]
    assert auc == [1, 0.5]


def test_quality_matches_a_case_worked_by_hand():
    positive = np.array([0.1, 0.6, 0.4, 0.9])
    quality = classification_quality([0, 0, 1, 1], np.c_[1 - positive, positive])
    assert quality == pytest.approx({"accuracy": 0.5, "f1": 0.5, "roc_auc": 0.75, "pr_auc": 5 / 6})
