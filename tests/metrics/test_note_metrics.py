"""What the book measures on notes, whose numbers of units differ."""

import re
from dataclasses import replace

import pandas as pd
import pytest
import torch
from notes import CLASSES, invented_notes
from scipy.stats import pearsonr
from toys import toy_classifier, toy_sae

from monosem.attribution import (
    explain,
    integrated_gradients,
    presence_gradient,
    random_control,
    transmm,
)
from monosem.attribution.patient import fit_reference
from monosem.classifier import Classifier, fine_tune
from monosem.classifier.activations import activations
from monosem.cohorts.study import Cohort, Field, note_record
from monosem.metrics import METRICS, agreement, expert_precision, remove_units, score_table
from monosem.sae import name_by_words, purity, vocabulary, word_evidence
from monosem.settings import AttributionSettings, ClassifierSettings, FaithfulnessSettings

NOTES = [
    "He is well. She has fever. It rains.",
    "No fever today. " * 9 + "Fever now.",
    "Well. Ill.",
]
SETTINGS = AttributionSettings(steps=2, baselines=2, neighbours=2)
METHODS = {"ig": integrated_gradients, ("transmm", "position"): transmm}


def cohort_of(notes):
    ids = pd.Index([f"p{n}" for n in range(len(notes))])
    fields, values = (Field("note", "note", "Notes", "note"),), pd.DataFrame({"note": notes}, ids)
    return Cohort("notes", fields, ("a", "b"), values, pd.Series("a", ids), pd.Series("train", ids))


@pytest.fixture(scope="module")
def classifier():
    classifier = toy_classifier(cohort_of(NOTES), dtype=torch.float64)
    classifier.context = 24  # the second note has two windows
    return classifier


def explained_by(classifier, people):
    reference = fit_reference(classifier, cohort_of(NOTES), SETTINGS, 0)
    sae = toy_sae(dtype=torch.float64)
    return explain(people, METHODS, classifier, sae, reference, SETTINGS, 0)


@pytest.mark.parametrize("unit", ["word", "sentence"])
def test_no_metric_depends_on_the_other_notes(classifier, unit):
    def values(people):
        swaps = remove_units(people, classifier, 8, FaithfulnessSettings(), 0)
        scores = score_table(explained_by(classifier, people), people.labels, swaps, METRICS)
        return scores.set_index(["patient", "method", "metric"]).value

    people = cohort_of(NOTES).by(unit)
    alone = pd.concat([values(people.select([person])) for person in people.labels.index])
    assert alone.notna().mean() > 0.9
    pd.testing.assert_series_equal(values(people).sort_index(), alone.sort_index())


def test_a_note_of_one_word_leaves_the_methods_agreement_defined(classifier):
    among, without = (explained_by(classifier, cohort_of(n)) for n in ([*NOTES, "Ill"], NOTES))
    pd.testing.assert_frame_equal(agreement(among, "position"), agreement(without, "position"))


def test_scores_of_words_stay_theirs_when_there_are_as_many_tokens(classifier):
    explained = explained_by(classifier, cohort_of(["He is well"]))
    explained = replace(explained, field=torch.tensor([[0, 2, 2]]))  # a word with no token
    key, phi = ("own", "input"), torch.tensor([[[1.0, 0, 4]]])
    assert explained.with_scores({key: phi}, [key]).scores[key][0, 0].tolist() == [1, 2, 2]


def test_faithfulness_is_that_of_deleting_the_words_from_the_text(classifier):
    people, words = cohort_of(["He is well She has fever It rains"]), 8
    swaps = remove_units(people, classifier, 12, FaithfulnessSettings(), 0)
    texts = [
        " ".join(pd.Series(people.values.note.iloc[0].split())[~s])
        for s in swaps.subsets[0].numpy()
    ]
    whole, *rest = classifier.logits([*people.records(), *map(note_record, texts)]).diff()[:, 0]
    phi = torch.randn(1, words, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    expected = pearsonr(
        swaps.subsets[0].double() @ phi[0], whole.sign() * (whole - torch.stack(rest))
    )
    assert swaps.faithfulness(phi).item() == pytest.approx(expected.statistic)


def test_agreement_with_experts_is_the_precision_at_each_marked_sentence(classifier):
    people = cohort_of(NOTES).by("sentence")
    explained = explained_by(classifier, people)
    right = [people.classes[c] for c in explained.predicted]
    labels = pd.Series([*right[:2], "b" if right[2] == "a" else "a"], people.labels.index)
    evidence = pd.Series([((16, 25),), (), ((0, 5),)], people.labels.index)
    falling = -torch.arange(10.0, dtype=torch.float64).expand(3, 1, 10)
    own = explained.with_scores({("first", "input"): falling})
    found = expert_precision(own, replace(people, labels=labels, evidence=evidence))
    # The marked sentence ranks second. The next note has none, and the last is misclassified.
    assert found["first", "input"].nan_to_num(-1).tolist() == [0.5, -1, -1]


def test_the_presence_gradient_finds_planted_sentences_and_noise_does_not():
    notes = invented_notes(600, sentences=8)
    people = cohort_of(list(notes.note))
    spans = [
        [tuple(map(int, pair)) for pair in re.findall(r"(\d+)-(\d+)", e)] for e in notes.evidence
    ]
    ids = people.labels.index
    labels, evidence = notes.label.set_axis(ids), pd.Series(spans, ids)
    people = replace(people, classes=CLASSES, labels=labels, evidence=evidence).by("sentence")
    train, test = people.select(ids[:540]), people.select(ids[540:])
    classifier = Classifier.untrained("tiny-modernbert", train, seed=0).cpu()
    training = ClassifierSettings(epochs=1, min_steps=100, learning_rate=3e-3, checks=1)
    fine_tune(classifier, train, None, training, seed=0)
    methods = {
        ("presence", "input"): lambda p: presence_gradient(p.classifier, p.tokens)[0],
        ("random", "input"): random_control,
    }
    reference = fit_reference(classifier, test, SETTINGS, 0)
    explained = explain(test, methods, classifier, None, reference, SETTINGS.alone(), 0)
    presence, noise = expert_precision(explained, test).values()
    assert presence.isfinite().sum() >= 25
    assert presence.nanmean() > 0.85 and noise.nanmean() < 0.6


def test_a_feature_is_named_by_its_shared_words_and_never_by_a_rare_one():
    people = cohort_of([*(f"Fever and cough, day {n}" for n in range(11)), "fever zqx"])
    classifier = toy_classifier(people)
    found, levels = activations(classifier, people), vocabulary(people)
    words = [people.unit_names()[r][u] for r, u in zip(found.record, found.field, strict=True)]
    first = torch.cat([torch.ones(1, dtype=torch.bool), found.field.diff() != 0])
    strengths = {"fever": [3, 0], "cough": [1, 0], "zqx": [3, 5]}
    h = torch.tensor([strengths.get(word, [0, 0]) for word in words]).float() * first[:, None]

    class Planted:
        decoder, encode = torch.eye(2), staticmethod(lambda h: h)

    found = replace(found, h=h)
    names = name_by_words(Planted, found, people, levels)
    assert names.nearest(people, levels) == ["fever / cough", "no shared word"]
    assert names.words(people, levels) == ["fever / cough", "many words"]
    measured = purity(word_evidence(Planted, found, people, levels, names))
    assert measured.purity.tolist() == pytest.approx([(36 + 11) / (36 + 11 + 3), 0])
