"""Scores for a note's words, against Captum, plain calls and closed forms."""

import numpy as np
import pytest
import torch
from captum.attr import LayerIntegratedGradients
from toys import saved_classifier, toy_classifier, toy_cohort
from transformers import AutoModelForSequenceClassification

from monosem.attribution.games import Deleting
from monosem.attribution.words import (
    deletion_regression,
    measured_faithfulness,
    word_integrated_gradients,
    word_occlusion,
)
from monosem.classifier.bring import starting_classifier
from monosem.cohorts.study import note_record
from monosem.core.game import log_odds
from monosem.settings import ClassifierSettings

COHORT = toy_cohort()
WORTH = {"fell": 2.0, "twice": 0.5, "but": 0.0, "walks": -1.0, "well": -0.25, "alone": 0.75}
NOTE = note_record(" ".join(WORTH))


class Counting:
    """Log-odds that add up what each word is worth."""

    passes = 0

    def logits(self, records, rounded=False):
        self.passes += len(records)
        return torch.tensor([[0, 3.0 + sum(map(WORTH.get, r.text.split()))] for r in records])


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_integrated_gradients_equal_captums_on_the_plain_model(kind, tmp_path):
    folder, record = saved_classifier(tmp_path, COHORT, kind), note_record("age 71 in a village")
    ours = starting_classifier(ClassifierSettings(encoder=folder), COHORT, 0).cpu()
    theirs = AutoModelForSequenceClassification.from_pretrained(folder)
    ids = torch.tensor([ours.tokenizer.encode(record.text).ids])
    blank = torch.cat([ids[:, :1], 0 * ids[:, 1:-1], ids[:, -1:]], 1)
    method = LayerIntegratedGradients(
        lambda ids: log_odds(theirs(ids).logits, 1), theirs.base_model.embeddings
    )
    age, seven, one, *rest = method.attribute(ids, blank, n_steps=7).sum(-1)[0, 1:-1].tolist()
    found = word_integrated_gradients(ours, record, 1, steps=7)
    assert found.tolist() == pytest.approx([age, seven + one, *rest], abs=1e-5)


def test_integrated_gradients_of_a_note_in_windows_sum_to_the_change():
    classifier, record = toy_classifier(COHORT, "tiny-bert"), note_record("a small town " * 5)
    classifier.context = 8
    tokens = classifier.tokenize([record])
    whole = log_odds(classifier(tokens), 0)
    tokens.ids[tokens.content] = 0
    change = float(whole - log_odds(classifier(tokens), 0))
    found = word_integrated_gradients(classifier, record, 0, steps=64)
    assert float(found.sum()) == pytest.approx(change, abs=1e-3)


def test_occlusion_and_the_regression_find_what_each_word_is_worth():
    worth, model = list(WORTH.values()), Counting()
    assert word_occlusion(Counting(), NOTE, 1).tolist() == worth
    assert deletion_regression(model, NOTE, 1, 24, 0).tolist() == pytest.approx(worth, abs=0.01)
    assert model.passes <= 24
    assert deletion_regression(model, NOTE, 0, 24, 0)[0] == pytest.approx(-2, abs=0.01)


def test_faithfulness_is_pearsons_r_over_quarters_of_the_words():
    game, worth = Deleting(Counting(), NOTE), torch.tensor(list(WORTH.values()))
    scores = torch.stack([worth, -3 * worth, torch.arange(6.0)])
    found = measured_faithfulness(game, scores, 1, 4000, 0)
    # Over all subsets of one size, sums correlate as the single scores do.
    expected = [1, -1, np.corrcoef(worth.tolist(), range(6))[0, 1]]
    assert found.tolist() == pytest.approx(expected, abs=0.04)
    assert {sum(kept) for kept in game.known} == {6, 4}


def test_one_word_has_a_score_and_no_faithfulness():
    record = note_record("fell")
    scores = deletion_regression(Counting(), record, 1, 32, 0)
    assert scores.tolist() == pytest.approx([2], abs=0.01)
    assert measured_faithfulness(Deleting(Counting(), record), scores, 1, 8, 0).isnan()
