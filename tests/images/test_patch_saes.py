import pandas as pd
import pytest
import torch
from chapters import chapter
from pictures import toy_patch_saes, write_images
from sklearn.metrics import r2_score
from torch.optim.lr_scheduler import ConstantLR

from monosem.errors import UserError
from monosem.images.models import load_vision_model
from monosem.images.saes import Plan, patch_quality, patch_tokens, token_stream, train_patch_saes
from monosem.sae.model import LayerNormed, SparseAutoencoder
from monosem.sae.train import Trainer
from monosem.settings import PatchSAESettings

CHAPTER = chapter(80)
SETTINGS = PatchSAESettings(steps=60, batch_size=32, buffer=4)


@pytest.fixture(scope="module")
def classifier():
    return load_vision_model("tiny-vit", 32, [], [], 0).cpu()


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("set"), [f"{i}.png" for i in range(12)])


def test_the_encoder_starts_tied_and_a_tokens_scale_and_shift_change_no_feature(tmp_path):
    sae, h = toy_patch_saes(8, [0])[0], torch.randn(5, 8)
    assert torch.equal(sae.encoder, sae.decoder)
    sae.save(tmp_path / "sae")
    moved = (
        SparseAutoencoder.load(tmp_path / "sae").cpu().encode(h * (1 + 9 * torch.rand(5, 1)) + 3)
    )
    torch.testing.assert_close(moved, sae.encode(h), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("dead_after", "revived"), [(0, range(6, 9)), (10**9, [0])])
def test_ghost_gradients_bring_dead_features_back(dead_after, revived):
    torch.manual_seed(0)
    sae, h = LayerNormed(16, 16), torch.randn(256, 16)
    sae.encoder_bias.data[:8] = -4.5  # a layer-normed token is 4 long
    trainer = Trainer(sae, 0.02, lambda optimizer: ConstantLR(optimizer, 1), dead_after)
    for _ in range(100):
        trainer.step(h, 1e-3)
    assert sae.encode(h)[:, :8].any(0).sum().item() in revived


def test_a_pass_of_the_stream_holds_every_patch_once_and_reads_a_buffer_at_a_time(
    classifier, paths
):
    read, stream = [], token_stream(classifier, paths, [0, 2], SETTINGS, 0)
    with classifier.register_forward_hook(lambda _, x, y: read.append(len(y))):
        batches = [next(stream)]
        assert read == [4]
        batches += [next(stream) for _ in range(5)]
    assert read == [4, 4, 4]
    expected = patch_tokens(classifier, classifier.pixels(paths), [0, 2])
    nearest = [
        torch.cdist(torch.cat([b[n] for b in batches]), expected[n]).argmin(1) for n in (0, 2)
    ]
    assert sorted(nearest[0].tolist()) == list(range(12 * 16))
    assert torch.equal(*nearest)


@pytest.mark.parametrize("buffer", [4, 12])
def test_an_interrupted_training_goes_on_to_the_same_weights_and_skips_old_images(
    classifier, paths, buffer, tmp_path, monkeypatch
):
    def stopped(steps, what):
        yield from steps[:17]
        raise KeyboardInterrupt

    settings = SETTINGS.model_copy(update={"steps": 19, "buffer": buffer, "dead_after": 1})
    work, read = (classifier, paths, [Plan(1, 0.05, 0.02), Plan(2, 1e-3, 0.02)], settings, 0), []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("monosem.core.training.INTERVAL", 0)
        patch.setattr("monosem.core.training.progress", stopped)
        train_patch_saes(*work, tmp_path / "state")
    with classifier.register_forward_hook(lambda _, x, y: read.append(len(y))):
        resumed = train_patch_saes(*work, tmp_path / "state")
    assert sum(read) == 2 * buffer  # the first buffer, and the one that it stopped before
    for plan, whole in train_patch_saes(*work).items():
        torch.testing.assert_close(resumed[plan].state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_quality_equals_the_figures_on_all_tokens_at_once(classifier, paths, monkeypatch):
    monkeypatch.setattr(type(classifier), "per_pass", 5)
    monkeypatch.setattr("monosem.sae.model.CELLS", 2_000)
    sae = toy_patch_saes(32, [1])[1]
    sae.encoder_bias[:16] = -99
    (row,) = patch_quality(classifier, paths, {Plan(1, 1, 1): sae}).itertuples()
    h = patch_tokens(classifier, classifier.pixels(paths), [1])[1]
    a = sae.encode(h)
    explained = r2_score(sae.standardise(h), sae.decode(a), multioutput="variance_weighted")
    expected = explained, float((a > 0).sum(1).float().mean()), float((~a.any(0)).float().mean())
    assert (row.explained_variance, row.l0, row.dead_share) == pytest.approx(expected, rel=1e-3)


def test_a_stronger_penalty_trades_variance_for_sparsity_whoever_shares_the_stream(
    classifier, paths
):
    plans = [Plan(1, 1e-4, 0.02), Plan(1, 0.05, 0.02)]
    saes = train_patch_saes(classifier, paths, plans, SETTINGS, 0)
    weak, strong = patch_quality(classifier, paths, saes).itertuples()
    assert weak.explained_variance > max(0.8, strong.explained_variance)
    assert weak.l0 > 1.5 * strong.l0
    alone = train_patch_saes(classifier, paths, plans[1:], SETTINGS, 0)
    assert torch.equal(alone[plans[1]].decoder, saes[plans[1]].decoder)
    with pytest.raises(UserError, match="blocks are 0 to 3"):
        train_patch_saes(classifier, paths, [Plan(4, 1, 1)], SETTINGS, 0)


def test_the_sweep_takes_the_best_sae_that_has_no_dead_feature():
    figures = {"explained_variance": [0.99, 0.8, 0.9, None], "dead_share": [0.01, 0, 0, 0]}
    quality = pd.DataFrame({"layer": 3, "l1": [1, 2, 3, 4], "learning_rate": 0.1} | figures)
    assert CHAPTER.best_plan(quality) == Plan(3, 3, 0.1)
