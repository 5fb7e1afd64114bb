from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from optimizers.synthetic import (
    HELD_OUT,
    OPTIMIZERS,
    ROUTE,
    SMALL,
    TOKENS,
    TRAIN,
    WEIGHTS,
    fit,
    held_out_terms,
    synthetic,
)
from torch.nn.functional import pad

from monosem.core.devices import best_device
from monosem.optimizers.average import channels
from monosem.optimizers.train import LOGS, Merger, loss_terms, personal_variance, umap_term
from monosem.settings import OptimizerSettings

TERMS = ["ris", "ros", "density", "similarity"]
PAIRS = [(optimizer, term) for optimizer in OPTIMIZERS for term in TERMS] + [("teo_umap", "umap")]
LOW = {"ris": 0.05, "ros": 0.05, "density": 0.05, "similarity": 0.5, "umap": 0.05}
every_optimizer = pytest.mark.parametrize("optimizer", OPTIMIZERS)


@cache
def trained(optimizer, raised=None):
    return fit(optimizer, lambdas=LOW | ({raised: 5.0} if raised else {}))


@pytest.mark.parametrize(("optimizer", "term"), PAIRS)
def test_every_term_has_a_gradient(optimizer, term):
    torch.manual_seed(0)
    settings, batch = OptimizerSettings(**SMALL), TRAIN.rows(torch.arange(16), best_device())
    network = OPTIMIZERS[optimizer][0](len(WEIGHTS) + 1, TOKENS, settings).to(best_device())
    output, target = Merger(network, WEIGHTS, ROUTE).batch(batch)
    terms = loss_terms(output, target, batch, variance=1.0)
    (terms | {"umap": umap_term(output, batch, settings.umap)})[term].backward()
    first_layer = next(p for name, p in network.named_parameters() if "project_in.weight" in name)
    assert first_layer.grad.abs().max() > 1e-5
    assert all(p.grad.isfinite().all() for p in network.parameters())


@pytest.mark.parametrize(("optimizer", "term"), PAIRS)
def test_raising_a_lambda_improves_its_term_on_held_out_patients(optimizer, term):
    before, after = (held_out_terms(trained(optimizer, raised)[1]) for raised in (None, term))
    metric = LOGS.get(term, term)
    assert after[metric] < before[metric] - 0.05 * abs(before[metric])


@every_optimizer
def test_an_optimizer_learns_what_is_personal_in_the_average(optimizer):
    assert held_out_terms(trained(optimizer)[1]).similarity < 0.25


@every_optimizer
def test_batch_mates_do_not_change_a_patients_scores(optimizer):
    merger = trained(optimizer)[0]
    together = merger.scores(HELD_OUT)
    for rows in map(torch.tensor, ([4], [11, 4, 2])):
        torch.testing.assert_close(merger.scores(HELD_OUT.rows(rows)), together[rows])


@every_optimizer
@pytest.mark.parametrize("extra", [-1, 1, 2, 7])
def test_padding_does_not_change_a_patients_scores(optimizer, extra):
    merger, short = trained(optimizer)[0], HELD_OUT.rows(torch.arange(0, 8, 2))
    padded = replace(
        short,
        field=pad(short.field, (0, extra), value=-1),
        scores={key: pad(scores, (0, extra)) for key, scores in short.scores.items()},
    )
    scores = merger.scores(padded)
    torch.testing.assert_close(scores[..., :14], merger.scores(short)[..., :14])
    assert not scores[..., 14:].any()


@every_optimizer
def test_a_neighbour_with_the_same_input_gets_the_same_scores(optimizer):
    same = {key: scores[:, :1].expand_as(scores) for key, scores in HELD_OUT.scores.items()}
    scores = trained(optimizer)[0].scores(HELD_OUT.with_scores(same))
    torch.testing.assert_close(scores[:, 1], scores[:, 0])


def test_deo_samples_from_noise_and_not_from_the_target():
    network = trained("deo")[0].network.eval()
    group = HELD_OUT.rows(torch.arange(4), best_device())
    inputs, content = channels(group, WEIGHTS, ROUTE), group.field >= 0
    assert torch.equal(network(pad(inputs[..., :-1], (0, 1)), content), network(inputs, content))


@every_optimizer
def test_the_seed_fixes_training_and_validation_patients_do_not_enter_it(optimizer):
    def scores(**options):
        return fit(optimizer, steps=6, **options)[0].scores(HELD_OUT)

    torch.testing.assert_close(scores(), scores(held_out=synthetic(5, seed=9)))
    assert not torch.allclose(scores(), scores(seed=1))


def test_lambda_5_is_in_the_loss_of_teo_umap_alone():
    for optimizer, weight in {"teo": 0, "teo_umap": LOW["umap"]}.items():
        terms = held_out_terms(trained(optimizer)[1])
        four = sum(LOW[term] * terms[LOGS.get(term, term)] for term in TERMS)
        assert terms.loss == pytest.approx(four + weight * terms.umap, abs=1e-5)


@every_optimizer
def test_one_field_and_two_patients_are_enough_to_train(optimizer):
    few = synthetic(2, seed=0, fields=1)
    same = few.with_scores(
        {key: (few.field >= 0)[:, None].expand(-1, 3, -1) * 1.0 for key in few.scores}
    )
    for group in (few, same):
        merger, curve = fit(optimizer, group, group, steps=6)
        assert merger.scores(group).isfinite().all()
        assert np.isfinite(curve.value).all()


def test_a_neighbour_with_the_patients_own_logits_does_not_stop_learning():
    logits = TRAIN.logits.clone()
    logits[::2, 1] = logits[::2, 0]
    _, curve = fit("teo", replace(TRAIN, logits=logits), lambdas=LOW)
    assert held_out_terms(curve).similarity < 0.25


def test_the_best_constant_has_a_relative_error_of_one():
    even = TRAIN.rows(torch.arange(0, len(TRAIN), 2))
    target = channels(even, WEIGHTS, ROUTE)[..., -1]
    constant = target[:, :1].mean(0).expand_as(target)
    terms = loss_terms(constant, target, even, personal_variance(target, even))
    assert terms["similarity"].item() == pytest.approx(1)
