import pytest
import torch
from chapters import chapter
from toys import toy_classifier, toy_cohort, toy_sae

from monosem.classifier.activations import activations
from monosem.sae.model import VARIANTS, SparseAutoencoder
from monosem.sae.quality import explained_variance, reconstruct, sae_quality
from monosem.sae.train import train_sae

CHAPTER = chapter(28)
H, PLANTED = CHAPTER.superposition(features=64, width=32, active=3, tokens=20_000, seed=5)


@pytest.fixture(scope="module", params=VARIANTS)
def trained(request):
    """Trained far from the origin and at a large scale, as an encoder's states can be."""
    return train_sae(40 * H + 300, CHAPTER.toy_settings(request.param, active=3), seed=0)[0]


def test_each_variant_recovers_the_planted_features(trained):
    assert (CHAPTER.recovery(PLANTED, trained.decoder) > 0.9).float().mean() >= 0.95
    assert CHAPTER.recovery(PLANTED, torch.randn(len(trained.decoder), 32)).max() < 0.9


def test_each_variant_ends_near_its_target_sparsity_with_unit_directions(trained):
    _, rate = reconstruct(trained, 40 * H + 300)
    assert rate.sum() == pytest.approx(trained.k, rel=0.25)
    torch.testing.assert_close(trained.decoder.norm(dim=1), torch.ones(len(trained.decoder)))


def test_the_inputs_scale_survives_saving(trained, tmp_path):
    trained.save(tmp_path / "sae")
    loaded, h = SparseAutoencoder.load(tmp_path / "sae").cpu(), 40 * H[:500] + 300
    assert torch.equal(loaded.encode(h), trained.encode(h))
    assert explained_variance(h, reconstruct(loaded, h)[0], torch.zeros(500)) > 0.5


def test_topk_keeps_the_k_largest_and_nothing_negative():
    sae = VARIANTS["topk"](2, 5, 2)
    pre = torch.tensor([[3.0, -1, 2, 0.5, 1], [-1, -2, 4, -3, -4]])
    assert sae.fire(pre).tolist() == [[3, 0, 2, 0, 0], [0, 0, 4, 0, 0]]


def test_knowing_only_the_fields_means_explains_no_value_variance():
    field = torch.arange(1000) % 4
    means = 50.0 * torch.eye(4, 32)[field]
    h = means + H[:1000] - H[:1000].view(250, 4, 32).mean(0)[field]
    assert explained_variance(h, means, field) == pytest.approx(0, abs=1e-4)
    assert explained_variance(h, means, torch.zeros(1000)) > 0.99


def test_a_perfect_sae_changes_no_prediction_and_a_random_one_does():
    cohort = toy_cohort()
    classifier = toy_classifier(cohort)
    found = activations(classifier, cohort)
    perfect = VARIANTS["standard"](32, 64, 32).requires_grad_(False)
    for weight in (perfect.encoder, perfect.decoder):
        weight.copy_(torch.cat([torch.eye(32), -torch.eye(32)]))
    good, bad = (
        sae_quality(s, found, classifier, cohort.targets())[0] for s in (perfect, toy_sae())
    )
    assert [good[name] for name in ("value_variance", "kl", "changed_share")] == pytest.approx(
        [1, 0, 0]
    )
    assert bad["kl"] > 1e-3
    assert bad["value_variance"] < 0.5
