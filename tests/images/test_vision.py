import json

import numpy as np
import pytest
import torch
import transformers
from pictures import toy_vision, write_checkpoint, write_images
from PIL import Image

from monosem.core.storage import load_tensors, save_tensors
from monosem.errors import UserError
from monosem.images.classifier import ImageClassifier
from monosem.images.files import read_image
from monosem.images.folders import load_images
from monosem.images.maps import backward_pass
from monosem.images.models import fine_tune_images, load_vision_model, own_classes
from monosem.settings import TuningSettings


@pytest.mark.parametrize("kind", ["vit", "clip", "clip-classifier"])
def test_files_get_the_logits_of_the_checkpoints_own_processor_and_model(tmp_path, kind):
    model, processor, classifier = toy_vision(tmp_path, kind)
    paths = write_images(
        tmp_path, ["red.png", "blue.png"], (60, 40) if "clip" in kind else (57, 44)
    )
    with Image.open(paths[0]) as red, Image.open(paths[1]) as blue:
        inputs = processor([red, blue], return_tensors="pt")
    if kind == "clip":
        prompts = ["a photo of a red fox.", "a photo of a whale."]
        tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
        out = model(**inputs, **tokenizer(prompts, padding=True, return_tensors="pt"))
    expected = out.logits_per_image if kind == "clip" else model(**inputs).logits
    assert expected.std(0).min() > 0.01 and expected.std(1).min() > 0.01
    classifier.save(tmp_path / "saved")
    for own in (classifier, ImageClassifier.load(tmp_path / "saved")):
        torch.testing.assert_close(own.logits(paths), expected, atol=1e-4, rtol=1e-4)


def edit(path, **changes):
    stored = json.loads(path.read_text())
    for part in (stored, stored.get("vision_config", {}), stored.get("text_config", {})):
        part.update(changes)
    path.write_text(json.dumps(stored))


@pytest.mark.parametrize("kind", ["vit", "clip", "clip-classifier"])
def test_how_a_model_was_last_called_changes_neither_logits_nor_maps(tmp_path, kind):
    *_, usual = toy_vision(tmp_path, kind)
    flags = {"output_attentions": True, "output_hidden_states": True, "return_dict": False}
    edit(tmp_path / "config.json", **flags)
    load_vision_model(str(tmp_path), 40, ["red_fox", "whale"], [], 0).save(tmp_path / "saved")
    flagged, paths = (
        ImageClassifier.load(tmp_path / "saved").cpu(),
        write_images(tmp_path, ["a.png"]),
    )
    assert torch.equal(flagged.logits(paths), usual.logits(paths))
    maps = (backward_pass(c, c.pixels(paths)[0], []).relevances for c in (flagged, usual))
    torch.testing.assert_close(*maps)


@pytest.mark.parametrize("change", [{"do_rescale": False}, {"rescale_factor": 1 / 127.5}])
def test_pixels_are_scaled_as_the_processor_says(tmp_path, change):
    model, processor = write_checkpoint(tmp_path, "vit")
    edit(tmp_path / "preprocessor_config.json", **change)
    paths = write_images(tmp_path, ["a.png"])
    expected = model(**processor(read_image(paths[0]), return_tensors="pt", **change)).logits
    found = load_vision_model(str(tmp_path), 40, [], [], 0).logits(paths)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_a_classifier_keeps_its_window_and_one_saved_with_none_reads_16_bits(tmp_path):
    Image.fromarray(np.full((8, 8), 4095, np.uint16)).save(scan := tmp_path / "scan.png")
    load_vision_model("tiny-vit", 32, [], [], 0, window=(0, 4095)).save(saved := tmp_path / "saved")
    assert ImageClassifier.load(saved).pixels([scan]).min() == 1
    weights, about = load_tensors(saved)
    del about["framing"]["window"]
    save_tensors(saved, weights, **about)
    assert ImageClassifier.load(saved).pixels([scan]).max() == 16 / 255


def test_clip_takes_its_classes_from_the_settings_if_the_folder_has_no_names(tmp_path):
    write_checkpoint(tmp_path, "clip")
    for classes in ([], ["n01440764", "n01443537"]):
        assert load_vision_model(str(tmp_path), 32, classes, ["a", "b"], 0).classes == ["a", "b"]
    with pytest.raises(UserError, match="images.classes"):
        load_vision_model(str(tmp_path), 32, ["cat", "dog"], ["a", "b"], 0)
    with pytest.raises(UserError, match="too long"):
        load_vision_model(str(tmp_path), 32, ["cat", "dog" * 40], [], 0)
    (tmp_path / "tokenizer.json").unlink()
    with pytest.raises(UserError, match="no tokenizer.json"):
        load_vision_model(str(tmp_path), 32, ["cat", "dog"], [], 0)


def test_a_model_that_cannot_be_used_is_refused(tmp_path):
    model, _ = write_checkpoint(tmp_path, "vit-bare")
    with pytest.raises(UserError, match="no classes of its own"):
        load_vision_model(str(tmp_path), 40, [], [], 0)
    with pytest.raises(UserError, match="multiple of 8"):
        load_vision_model(str(tmp_path), 44, ["a", "b"], [], 0)
    (tmp_path / "model.safetensors").write_text("cut short")
    with pytest.raises(UserError, match="Could not load"):
        load_vision_model(str(tmp_path), 40, ["a", "b"], [], 0)
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(UserError, match="no safetensors weights.*convert it"):
        load_vision_model(str(tmp_path), 40, ["a", "b"], [], 0)
    edit(tmp_path / "config.json", num_channels=1)
    with pytest.raises(UserError, match="three channels"):
        load_vision_model(str(tmp_path), 40, ["a", "b"], [], 0)
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(UserError, match="is a bert model"):
        load_vision_model(str(tmp_path), 40, ["a", "b"], [], 0)


def test_classes_are_the_models_own_only_if_each_names_one_label():
    labels = ["tench, Tinca tinca", "red fox, Vulpes vulpes", "crane", "crane"]
    assert own_classes(["Red_Fox", "tinca-tinca"], labels) == {"Red_Fox": 1, "tinca-tinca": 0}
    assert own_classes(["tench", "crane"], labels) is None
    assert own_classes(["tench", "polyp"], labels) is None
    assert own_classes([], labels) == {}
    ids, thousand = [f"n{i:08}" for i in range(1_000)], [f"label {i}" for i in range(1_000)]
    assert own_classes(ids, thousand)["n00000007"] == 7
    assert own_classes(ids[:10], thousand) == {}
    assert own_classes(ids[:10], labels) is None


def test_fine_tuning_teaches_a_bare_encoder_the_folders_classes(tmp_path):
    *_, bare = toy_vision(tmp_path / "model", "vit-bare")
    write_images(tmp_path / "set", [f"{c}/{i}.png" for c in ("red", "blue") for i in range(12)])
    images = load_images(tmp_path / "set", False, 0)
    assert own_classes(images.classes, bare.classes) is None
    before = bare.blocks[0].mlp.fc1.weight.clone()
    parts = images.part("train"), images.part("validation")
    settings = TuningSettings(min_steps=20, learning_rate=5e-3, checks=2)
    classifier, curves = fine_tune_images(bare, images.classes, *parts, settings, 0)
    test = images.part("test")
    assert [classifier.classes[i] for i in classifier.logits(test.path).argmax(1)] == [*test.label]
    assert curves.validation.min() < 0.1
    assert not torch.equal(classifier.blocks[0].mlp.fc1.weight, before)
