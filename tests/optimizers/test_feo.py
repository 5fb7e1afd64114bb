"""FEO and its rivals, on classifiers whose true effects are known."""

from functools import cache

import numpy as np
import pytest
import torch
from chapters import chapter
from optimizers.synthetic import HELD_OUT, JITTER, ROUTE, TRAIN
from scipy.optimize import minimize
from toys import Additive, numbers_of, toy_classifier, toy_cohort, toy_sae

from monosem.attribution.groups import donor_pools
from monosem.attribution.patient import each_patient, fit_reference
from monosem.core.game import all_log_odds
from monosem.metrics.faithfulness import Swaps, swap_fields
from monosem.metrics.scores import gini
from monosem.optimizers.average import on_simplex, quadratic_weights
from monosem.optimizers.feo import FEO, Readings, read_people, train_feo
from monosem.optimizers.queries import ask, fit_lookup
from monosem.settings import AttributionSettings, FaithfulnessSettings, FEOSettings

COHORT = toy_cohort(600)
SCORING, TEACHING = donor_pools(COHORT, 0)
TESTED = COHORT.part("test").sample(10, 0)


class Crossed(Additive):
    """A high recall counts one way in the old, and the other way in the young."""

    def odds(self, numbers):
        return np.sign(numbers[:, 0] - 74.5) * (numbers[:, 2] - 7) + numbers[:, 3] / 30 + 20


def readings(model, people, noise=0.0):
    """What a trunk would give that held each value, and a few functions of it."""
    z = torch.tensor((numbers_of(people) - [74.5, 0, 7, 82]) / [9, 1, 1.5, 16]).float()
    inputs = torch.stack([z, z.sign(), z.abs(), z.square()], -1).repeat(2, 1, 1, 4)
    inputs[1] += noise * torch.randn(inputs[1].shape, generator=torch.Generator().manual_seed(0))
    odds = all_log_odds(model.logits(people.records(), rounded=True))
    return Readings(torch.zeros(4, 16, dtype=torch.long), inputs, odds.expand(2, -1, -1))


@cache
def learnt(kind, stability, sparseness, gini=0):
    def loss(terms):
        return (
            terms.swap_error
            + stability * terms.instability
            + sparseness * (gini - terms.gini).relu()
        )

    model, settings = kind(), FEOSettings(steps=200, learning_rate=2e-2)
    queries = ask(model, TEACHING, 2000, 0.25, 0)
    feo, _ = train_feo(readings(model, TEACHING, 0.3), queries, loss, settings, 0)
    read = readings(model, TESTED, 0.3)
    phi = [
        feo.scores(*feo.codes(feo.standardise(x), read.odds[0]), read.odds[0]) for x in read.inputs
    ]
    return phi[0][:, 1], phi[1][:, 1], fit_lookup(queries).scores(TESTED, torch.ones(20, dtype=int))


def test_the_published_cost_of_training_is_what_the_encoder_reads_at_most():
    people, sizes, read = toy_cohort().fitting(), AttributionSettings(), []
    model = toy_classifier(people)
    reference = fit_reference(model, people, sizes, 0)
    with model.encoder.register_forward_hook(lambda _, __, out: read.append(len(out[0]))):
        ask(model, people, 100, 0.5, 0)
        read_people(model, people, reference, {"position": None}, sizes, 0)
    # A swap that gives a record that was read before costs nothing.
    assert 0.9 < sum(read) / chapter(52).training_passes(100, len(people))["feo"] <= 1


def test_a_query_records_the_fall_that_its_swap_causes():
    queries, numbers = ask(Additive(), TEACHING, 500, 0.5, 0), numbers_of(TEACHING)
    change = (numbers[queries.patient] - numbers[queries.donor]) * queries.subset.numpy()
    np.testing.assert_allclose(queries.drop[:, 1], change @ Additive.weights, atol=1e-4)
    assert torch.equal(queries.drop[:, 0], -queries.drop[:, 1])


def test_feo_and_the_lookup_table_both_find_an_additive_classifiers_effects():
    effects = (numbers_of(TESTED) - numbers_of(TEACHING).mean(0)) * Additive.weights
    feo, _, lookup = learnt(Additive, stability=0, sparseness=0)
    for phi in (feo, lookup):
        assert np.linalg.norm(phi.numpy() - effects) < 0.2 * np.linalg.norm(effects)


def test_only_feo_is_faithful_where_fields_interact():
    swaps = swap_fields(TESTED, Crossed(), SCORING, 24, FaithfulnessSettings(donors=30), 0)
    feo, _, lookup = learnt(Crossed, stability=0, sparseness=0)
    assert swaps.faithfulness(feo).mean() > 0.9
    assert swaps.faithfulness(lookup).mean() < 0.6


def test_each_extra_term_of_the_loss_does_what_it_is_for():
    plain, moved, _ = learnt(Additive, stability=0, sparseness=0)
    steady, nudged, _ = learnt(Additive, stability=3, sparseness=0)
    assert (steady - nudged).norm() / steady.norm() < 0.8 * (plain - moved).norm() / plain.norm()
    sparse = learnt(Additive, stability=0, sparseness=2, gini=0.9)[0]
    assert gini(sparse).mean() > gini(plain).mean() + 0.05
    assert torch.equal(learnt(Additive, stability=0, sparseness=2, gini=0)[0], plain)


@pytest.mark.parametrize("route", ["position", "sae"])
def test_a_saved_feo_explains_in_one_pass_with_scores_that_add_up(route, tmp_path):
    cohort, sizes = toy_cohort(classes=("a", "b", "c")), AttributionSettings(neighbours=2)
    model, people, saes = toy_classifier(cohort), cohort.fitting(), {"position": None}
    saes["sae"], reference = toy_sae(), fit_reference(model, people, sizes, 0)
    read = read_people(model, people, reference, saes, sizes, 0)[route]
    feo, _ = train_feo(
        read,
        ask(model, people, 60, 0.25, 0),
        lambda terms: terms.swap_error,
        FEOSettings(steps=3),
        0,
    )
    feo.save(tmp_path / "feo")
    patient, passes = (
        next(each_patient(cohort.part("test"), model, reference, sizes, 0)),
        [],
    )
    with model.encoder.register_forward_hook(lambda _, __, out: passes.append(len(out[0]))):
        phi = FEO.load(tmp_path / "feo").cpu().explain(patient, saes[route])
    assert sum(passes) == 3  # the patient and two neighbours
    assert torch.equal(phi, feo.explain(patient, saes[route]))
    odds, mean = (
        all_log_odds(model(patient.tokens))[0],
        all_log_odds(model.logits(people.records())),
    )
    assert phi[0].sum().item() == pytest.approx(
        (odds - mean.mean(0))[odds.argmax()].item(), abs=0.02
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_convex_weights_are_scipys(seed):
    draws = np.random.default_rng(seed)
    r = draws.normal(size=(30, 1)) * draws.uniform(0, 3, 6) + draws.normal(size=(30, 6))
    limits = {"bounds": [(0, 1)] * 6, "constraints": {"type": "eq", "fun": lambda w: w.sum() - 1}}
    best = minimize(lambda w: np.square(r @ w).sum(), np.full(6, 1 / 6), tol=1e-10, **limits)
    np.testing.assert_allclose(on_simplex(r), best.x, atol=1e-4)


def test_the_quadratic_aggregate_shuns_an_unstable_method_and_an_unfaithful_one():
    own = TRAIN.with_scores(TRAIN.scores | {("wrong", ROUTE): -TRAIN.scores["steady", ROUTE]})
    subsets = torch.rand(len(own), 16, 7, generator=torch.Generator().manual_seed(0)) < 0.3
    drops = subsets.float() @ own.field_scores()["wild", ROUTE][..., None]
    weights = quadratic_weights(own, Swaps(subsets, drops), [*JITTER, "wrong"], ROUTE)
    assert weights.sum() == pytest.approx(1)
    assert weights.steady > 0.5
    assert max(weights.wild, weights.wrong) < 0.15


def test_eq_33_as_printed_prefers_the_less_stable_explanation():
    scores, printed = HELD_OUT.scores, chapter(72).printed_terms
    steady, wild = (
        printed(scores[m, ROUTE], scores[m, ROUTE], HELD_OUT, 1) for m in ("steady", "wild")
    )
    assert wild["ris"] < steady["ris"] and wild["ros"] < steady["ros"]
