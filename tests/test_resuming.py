"""Trainers that are stopped midway, and the files that they resume from."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from optimizers.synthetic import HELD_OUT, OPTIMIZERS, ROUTE, SMALL, TOKENS, WEIGHTS, synthetic
from toys import toy_classifier, toy_cohort, toy_sae

from monosem.classifier.finetune import adapt, fine_tune
from monosem.core import training
from monosem.core.storage import pack, read_packed, unpack, write_packed
from monosem.optimizers.train import Design, train_optimizer
from monosem.sae.train import REVIEW, train_sae
from monosem.settings import AdaptationSettings, ClassifierSettings, OptimizerSettings, SAESettings

PEOPLE, STEPS = toy_cohort(30), 8


def tuned(checkpoint):
    # The rate is so high that the best check is not the last.
    settings = ClassifierSettings(
        epochs=1, min_steps=STEPS, batch_size=4, checks=4, learning_rate=0.1
    )
    classifier, parts = toy_classifier(PEOPLE), map(PEOPLE.part, ("train", "validation"))
    return classifier, fine_tune(classifier, *parts, settings, 0, checkpoint=checkpoint)


def with_lora(checkpoint):
    settings = ClassifierSettings(), AdaptationSettings(steps=STEPS)
    return adapt(toy_classifier(PEOPLE), PEOPLE, *settings, 0, True, checkpoint), pd.DataFrame()


def optimizer(name):
    def trained(checkpoint):
        network, constrained = OPTIMIZERS[name]
        sizes = {"steps": STEPS, "batch_size": 4, "umap": {"batches": 2}}
        design = Design(network, ROUTE, OptimizerSettings(**SMALL | sizes), constrained)
        data = synthetic(20, 0), synthetic(4, 1), WEIGHTS, TOKENS
        merger, curve = train_optimizer(design, *data, 0, checkpoint)
        return merger.network, curve

    return trained


def sae(variant):
    def trained(checkpoint):
        # A batch is so large that features are dead by the second step.
        sizes = {"steps": STEPS, "batch_size": 21_000, "expansion": 8, "k": 1}
        h = torch.eye(4).repeat(10_500, 1) + 0.01 * torch.arange(42_000).sin()[:, None]
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(REVIEW, "cpu", 4)  # as on a GPU, the list of the dead outlives a step
            return train_sae(h, SAESettings(variant=variant, **sizes), 0, checkpoint)

    return trained


@pytest.fixture
def taken(monkeypatch):
    """The steps that were begun. Each is saved, and the sixth of all is interrupted."""
    steps = []

    def progress(items, what):
        for step in items:
            steps.append(step)
            if len(steps) == 6:
                raise KeyboardInterrupt
            yield step

    monkeypatch.setattr(training, "INTERVAL", 0)
    monkeypatch.setattr(training, "progress", progress)
    return steps


@pytest.mark.parametrize(
    "train",
    [tuned, with_lora, optimizer("teo_umap"), optimizer("deo"), sae("topk"), sae("gated")],
)
def test_an_interrupted_trainer_goes_on_to_the_same_weights(train, taken, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "state")
    resumed, curve = train(tmp_path / "state")
    assert taken == [1, 2, 3, 4, 5, 6, 6, 7, 8]
    whole, expected = train(None)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    pd.testing.assert_frame_equal(curve, expected, check_exact=True)


def test_a_damaged_checkpoint_means_a_fresh_start(taken, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        tuned(path := tmp_path / "state")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    tuned(path)
    assert taken[6:] == list(range(1, STEPS + 1))


def test_short_training_writes_nothing(tmp_path):
    tuned(tmp_path / "state")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kept", [0, 20, 60, -1])
def test_a_file_that_was_cut_short_is_not_read(kept, tmp_path):
    write_packed(path := tmp_path / "file", pack([1, torch.ones(3)]))
    assert read_packed(path)
    path.write_bytes(path.read_bytes()[:kept])
    assert read_packed(path) is None


def test_what_is_packed_comes_back_the_same():
    plain = {("a", 1): [None, True, 0.1, float("inf"), "tensor", ["tensor", "0"]], 2: ()}
    assert unpack(pack(plain)) == plain
    array, sae = np.arange(6, dtype=np.float32).reshape(2, 3).T, toy_sae()
    arrays, people, explained, model = unpack(pack(([array, array[1, 1]], PEOPLE, HELD_OUT, sae)))
    np.testing.assert_array_equal(arrays[0], array, strict=True)
    assert repr(arrays[1]) == repr(array[1, 1])
    assert people.records() == PEOPLE.records() and people.labels.equals(PEOPLE.labels)
    assert explained.patients == HELD_OUT.patients
    torch.testing.assert_close(explained.scores, HELD_OUT.scores, rtol=0, atol=0)
    torch.testing.assert_close(model.state_dict(), sae.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "name", ["builtins:print", "monosem.core.storage:Path", "monosem.core.storage:write_packed"]
)
def test_a_file_names_only_models_and_records(name):
    tree = bytearray(json.dumps(["record", name, "text"]).encode())
    content = safetensors.torch.save({"tree": torch.frombuffer(tree, dtype=torch.uint8)})
    with pytest.raises(TypeError, match="not one of monosem's"):
        unpack(hashlib.sha256(content).digest() + content)
