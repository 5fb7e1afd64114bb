"""The checks on which nothing is trained, and the audit."""

import math

import numpy as np
import pytest
import torch
from chapters import chapter
from scipy import stats
from toys import Additive, numbers_of, toy_classifier, toy_cohort

from monosem.attribution.games import ToReference
from monosem.attribution.groups import donor_pools
from monosem.attribution.patient import Patient, fit_reference
from monosem.classifier.model import randomised
from monosem.classifier.tokens import cut_shares
from monosem.core.game import area, deletion_curve
from monosem.metrics.audit import OnTokenIds, quantus_stability
from monosem.metrics.faithfulness import swap_fields
from monosem.settings import AttributionSettings, FaithfulnessSettings

CHAPTER = chapter(57)
COHORT = toy_cohort()


def test_the_curves_follow_each_explanations_order():
    model, settings = toy_classifier(COHORT, dtype=torch.float64), AttributionSettings()
    tokens = model.tokenize(COHORT.records()[4:5])
    patient = Patient(model, tokens, fit_reference(model, COHORT, settings, 0), settings, 0)
    phi, target = torch.tensor([[0.1, -3, 2, 0.5], [4, 3, 2, 1]]), model(tokens).argmax()
    game, counts = ToReference(patient), CHAPTER.even_counts(4, 8)
    deletion, insertion = (
        deletion_curve(game, phi, counts, insert)[..., target] for insert in (False, True)
    )

    def probability(removed):
        gone = torch.isin(tokens.field, torch.tensor(removed, dtype=torch.long))[..., None]
        h = model.trunk(torch.where(gone, patient.starts[:1], patient.points[:1]))
        return model.tail(h, tokens).softmax(-1)[0, target].item()

    for row, order in enumerate([[2, 3, 0, 1], [0, 1, 2, 3]]):
        assert deletion[row].tolist() == pytest.approx([probability(order[:k]) for k in range(5)])
        assert insertion[row].tolist() == pytest.approx([probability(order[k:]) for k in range(5)])


def test_the_area_allows_for_uneven_steps():
    counts = CHAPTER.even_counts(10, 4)
    assert (counts[0], counts[-1], len(counts)) == (0, 10, 5)
    assert area((torch.tensor(counts) / 10) ** 1, counts).item() == pytest.approx(0.5)


def test_rank_similarity_is_the_size_of_spearmans_correlation():
    a, b = torch.randn(2, 5, 9, generator=torch.Generator().manual_seed(0)).round(decimals=1)
    expected = [abs(stats.spearmanr(*pair).statistic) for pair in zip(a, b, strict=True)]
    assert CHAPTER.rank_similarity(a, b).tolist() == pytest.approx(expected)


def test_the_retested_field_may_move_freely():
    phi, unchanged = torch.tensor([[3.0, 4.0]]), torch.tensor([[True, False]])
    assert CHAPTER.retest_change(
        phi, torch.tensor([[2.0, -9.0]]), unchanged
    ).item() == pytest.approx(0.2)


def test_reliance_is_each_fields_true_effect_and_zero_for_an_ignored_one():
    people, donors = COHORT.part("test").sample(1, 0), COHORT.fitting()
    relied = swap_fields(people, Additive(), donors, None, FaithfulnessSettings(donors=2000), 0)
    relied = relied.drops.mean(-1)
    effects = (numbers_of(people) - numbers_of(donors).mean(0)) * Additive.weights
    np.testing.assert_allclose(relied, effects, atol=0.05)
    assert CHAPTER.share_on(relied, torch.tensor([False, True, False, False])).tolist() == [0, 0]
    assert CHAPTER.share_on(torch.tensor([[-1.0, 3.0]]), torch.tensor([True, False])).item() == 0.25


def test_those_who_score_and_those_who_teach_are_different_training_patients():
    scoring, teaching = (set(pool.labels.index) for pool in donor_pools(COHORT, 0))
    assert not scoring & teaching
    assert scoring | teaching == set(COHORT.part("train").labels.index)
    assert COHORT.labels[list(scoring)].value_counts().tolist() == [6, 6]


def test_rounding_moves_the_logits_far_less_than_a_swap_does():
    model = toy_classifier(COHORT)
    exact = model.logits(COHORT.records())
    rounded = model.logits(COHORT.records(), rounded=True)
    assert (rounded - exact).std(0).max() < 0.05 * exact.std(0).min()


@pytest.mark.parametrize("depth", ["head", "model"])
def test_randomising_changes_the_chosen_part_of_a_copy(depth):
    model = toy_classifier(COHORT)
    tokens = model.tokenize(COHORT.records()[:3])
    before, damaged = model(tokens), randomised(model, depth, 0)
    assert torch.equal(model(tokens), before)
    assert not torch.allclose(damaged(tokens), before, atol=0.01)
    assert torch.equal(damaged.embed(tokens), model.embed(tokens))
    assert torch.equal(damaged.hidden(tokens), model.hidden(tokens)) == (depth == "head")


def test_quantus_returns_the_papers_constant_under_both_conditions_and_zero_under_the_first():
    model = toy_classifier(COHORT)
    tokens = model.tokenize(COHORT.records()[:1])
    found = quantus_stability(OnTokenIds(model, tokens), "activation", [1, 10, 1e9])
    assert found.ros[0] == 0
    assert f"{math.log(found.ros[2]):.6f}" == "16.934673"
    masked = quantus_stability(OnTokenIds(model, tokens), "gradient_x_activation", [10])
    assert masked.positions.item() == tokens.content.sum()
    for table in (found, masked):
        np.testing.assert_allclose(table.ros, table.predicted, rtol=1e-6)


def test_a_field_is_cut_once_a_token_of_its_value_does_not_fit():
    person, model = COHORT.select(["p000"]), toy_classifier(COHORT)
    length = model.tokenize(person.records()).ids.shape[1]
    # The record ends in the pulse's digits, a semicolon and the closing token.
    cut = [cut_shares(model.tokenizer, person, length - less)[0].cut.tolist() for less in (1, 2)]
    assert cut == [[0, 0, 0, 0], [0, 0, 0, 1]]
    assert cut_shares(model.tokenizer, person, 3)[1] == length
