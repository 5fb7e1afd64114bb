"""FEO for text, on invented notes and a tiny model that is far from linear."""

import numpy as np
import pytest
import torch
from torch.nn.functional import pad

from monosem.attribution.games import Deleting
from monosem.attribution.presence import presence_gradient
from monosem.attribution.words import measured_faithfulness
from monosem.classifier.encoders import load_encoder
from monosem.classifier.model import Classifier, MeanHead
from monosem.cohorts.study import note_record
from monosem.core.storage import pack, unpack
from monosem.errors import UserError
from monosem.optimizers.feo_words import fit_word_feo

WORDS = ["calm", "lost", "slept", "fell", "walks", "forgets", "well", "often"]
DRAWS = np.random.default_rng(0)
RECORDS = [note_record(" ".join(DRAWS.choice(WORDS, DRAWS.integers(8, 16)))) for _ in range(80)]
TRAIN, TEST = RECORDS[:50], RECORDS[50:]


@pytest.fixture(scope="module")
def classifier():
    torch.manual_seed(0)
    model = Classifier(*load_encoder("tiny-bert", WORDS), MeanHead(32, 2))
    for weight in model.parameters():
        weight += 0.2 * torch.randn(weight.shape)
    model.encoder.embeddings.position_embeddings.weight.zero_()  # random ones would be mere noise
    return model


@pytest.fixture(scope="module")
def feo(classifier):
    return fit_word_feo(classifier, TRAIN, 0, queries=1_500).cpu()


def test_it_foretells_deletions_in_new_notes_better_than_the_gradient(classifier, feo):
    tokens = classifier.tokenize(TEST)
    both = torch.stack([m(classifier, tokens, target=1)[0] for m in (presence_gradient, feo)], 1)
    found = [
        measured_faithfulness(Deleting(classifier, record), own[:, : len(record.spans)], 1, 48, 0)
        for record, own in zip(TEST, both, strict=True)
    ]
    gradient, learnt = 1 - torch.stack(found).mean(0)
    assert learnt < 0.95 * gradient


def test_it_takes_one_pass_forward_and_gives_the_classifiers_logits(classifier, feo):
    tokens, calls = classifier.tokenize(TEST), []
    with classifier.encoder.register_forward_hook(lambda *_: calls.append(1)):
        _, logits = feo(classifier, tokens)
    assert len(calls) == 1
    torch.testing.assert_close(logits, classifier(tokens), atol=1e-5, rtol=0)


def test_padding_changes_no_score_and_the_other_class_has_the_opposite(classifier, feo):
    tokens = classifier.tokenize([*TEST[:4], note_record("")])
    scores = feo(classifier, tokens, target=1)[0]
    for record, own in zip(TEST[:4], scores, strict=False):
        alone = feo(classifier, classifier.tokenize([record]), target=0)[0][0]
        torch.testing.assert_close(own, -pad(alone, (0, len(own) - len(alone))), atol=1e-4, rtol=0)
    assert not scores[-1].any()


def test_a_saved_network_gives_the_same_scores(classifier, feo):
    tokens = classifier.tokenize(TEST[:1])
    x = classifier.embed(tokens).expand(2, -1, -1)
    again = unpack(pack(feo)).cpu()(classifier, tokens, x)[0]
    torch.testing.assert_close(again, feo(classifier, tokens)[0].expand(2, -1), atol=1e-5, rtol=0)


def test_texts_of_one_unit_leave_it_the_presence_gradient_and_empty_ones_are_refused(classifier):
    feo = fit_word_feo(classifier, [note_record(""), TEST[0].by("sentence")], 0)
    tokens = classifier.tokenize(TEST)
    torch.testing.assert_close(feo(classifier, tokens), presence_gradient(classifier, tokens))
    with pytest.raises(UserError, match="a text that has words"):
        fit_word_feo(classifier, [note_record("")], 0)


def test_it_stays_the_gradient_if_no_deletion_matters(classifier):
    feo = fit_word_feo(classifier, [note_record("calm calm")], 0, queries=4).cpu()
    tokens = classifier.tokenize(TEST[:2])
    torch.testing.assert_close(feo(classifier, tokens), presence_gradient(classifier, tokens))
