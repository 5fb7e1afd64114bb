"""Loading an image classifier, and fitting it to a folder's classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.nn.functional import cross_entropy, normalize
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForImageClassification,
    ImageProcessingMixin,
    PreTrainedModel,
)
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from monosem.classifier.encoders import loading, read_config, read_tokenizer, read_weights, source
from monosem.classifier.finetune import tune
from monosem.classifier.revisions import IMAGENET_VIT
from monosem.core.devices import best_device
from monosem.errors import UserError
from monosem.images.classifier import Framing, ImageClassifier
from monosem.images.files import FULL_RANGE
from monosem.images.layouts import WORDNET_ID
from monosem.settings import TuningSettings

TINY = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2}
TINY |= {"intermediate_size": 64, "image_size": 64, "patch_size": 8, "num_labels": 10}
PROMPT = "a photo of a {}."
# What each kind's image processor does where a checkpoint does not say.
PROCESSING = {
    "vit": ([0.5] * 3, [0.5] * 3, False, Image.Resampling.BILINEAR),
    "clip": (OPENAI_CLIP_MEAN, OPENAI_CLIP_STD, True, Image.Resampling.BICUBIC),
}
IMAGENET_CLASSES = 1_000


def load_vision_model(
    name: str,
    size: int,
    classes: Sequence[str],
    given: Sequence[str],
    seed: int,
    window: Sequence[float] = FULL_RANGE,
) -> ImageClassifier:
    """A checkpoint with its own head. CLIP has none, and makes one from names.

    They are the folder's `classes`, or else those `given` in the settings, or else ImageNet's.
    """
    torch.manual_seed(seed)
    with loading(name, "images.model"):
        model, processing = _tiny() if name == "tiny-vit" else _pretrained(name)
        kind = model.config.model_type
        encoder = model.base_model if kind == "vit" else model.vision_model
        framing = replace(
            _framing(kind, processing, size, encoder.config.patch_size), window=window
        )
        named = [] if all(map(WORDNET_ID.fullmatch, classes)) else classes
        if given and (named or not hasattr(model, "text_model") or len(set(given)) < 2):
            raise UserError(
                "images.classes gives CLIP two or more names, for a folder that has none. "
                "Leave it out here."
            )
        if hasattr(model, "text_model"):
            return _zero_shot(name, model, framing, named or given).to(best_device())
    head = model.classifier if hasattr(model, "classifier") and model.num_labels > 1 else None
    if not head and not classes:
        raise UserError(f"{name} has no classes of its own. Give IMAGES a folder for each class.")
    own = [model.config.id2label[i] for i in range(head.out_features)] if head else [""]
    classifier = ImageClassifier(encoder, own, framing, mean_pooled=kind == "clip")
    if head:
        classifier.head[0].load_state_dict(head.state_dict())
    return classifier.to(best_device())


def _tiny() -> tuple[PreTrainedModel, dict[str, Any]]:
    labels = {i: f"class {i}" for i in range(TINY["num_labels"])}
    config = AutoConfig.for_model("vit", initializer_range=0.2, id2label=labels, **TINY)
    return AutoModelForImageClassification.from_config(config), {}


def _pretrained(name: str) -> tuple[PreTrainedModel, dict[str, Any]]:
    config = read_config(name)
    if config.model_type not in PROCESSING:
        raise UserError(
            f"{name} is a {config.model_type} model. Set images.model to a ViT or a CLIP model."
        )
    seen = getattr(config, "vision_config", config)
    if seen.num_channels != 3 or not isinstance(seen.patch_size, int):
        raise UserError(
            f"{name} has num_channels {seen.num_channels} and patch_size {seen.patch_size}. Set "
            "images.model to one with three channels, and one number for its patches' size."
        )
    classifies = any(a.endswith("ForImageClassification") for a in config.architectures or ())
    kind = AutoModelForImageClassification if classifies else AutoModel
    model = read_weights(kind, name, config, spare="pooler")
    processing, _ = ImageProcessingMixin.get_image_processor_dict(name, **source(name))
    return model, processing


def _framing(kind: str, processing: dict[str, Any], size: int, patch: int) -> Framing:
    if size % patch or size < 4 * patch:
        raise UserError(
            f"This model's patches are {patch} pixels wide. Set images.size to a multiple of "
            f"{patch}, and at least {4 * patch}."
        )
    keys = "image_mean", "image_std", "do_center_crop", "resample"
    mean, std, crop, resample = map(processing.get, keys, PROCESSING[kind])
    if not processing.get("do_normalize", True):
        mean, std = [0.0] * 3, [1.0] * 3
    rescaled = processing.get("do_rescale", True)
    white = 255 * (processing.get("rescale_factor", 1 / 255) if rescaled else 1)
    mean, std = ((np.broadcast_to(values, 3) / white).tolist() for values in (mean, std))
    return Framing(size, mean, std, bool(crop), int(resample))


@torch.no_grad()
def _zero_shot(
    name: str, model: PreTrainedModel, framing: Framing, classes: Sequence[str]
) -> ImageClassifier:
    if not classes:
        labels = read_config(IMAGENET_VIT).id2label
        classes = [labels[i].partition(",")[0] for i in range(len(labels))]
    tokenizer, joint = read_tokenizer(name), model.projection_dim
    prompts = [PROMPT.format(c.replace("_", " ").replace("-", " ")) for c in classes]
    tokens = tokenizer(prompts, padding=True, return_tensors="pt")
    if tokens.input_ids.shape[1] > model.config.text_config.max_position_embeddings:
        raise UserError(f"The class name {max(classes, key=len)!r} is too long for CLIP. Cut it.")
    parts = zip(tokens.input_ids.split(100), tokens.attention_mask.split(100), strict=True)
    texts = torch.cat([model.get_text_features(*part).pooler_output for part in parts])
    classifier = ImageClassifier(model.vision_model, classes, framing, joint)
    classifier.head[0].load_state_dict(model.visual_projection.state_dict())
    # RMSNorm leaves a vector of length √joint.
    weight = normalize(texts) * model.logit_scale.exp() / joint**0.5
    classifier.head[2].load_state_dict({"weight": weight})
    return classifier


def own_classes(classes: Sequence[str], labels: Sequence[str]) -> dict[str, int] | None:
    """Each class's place among a model's labels, or None if the model has to learn them.

    ImageNet's labels are in the order of their WordNet ids. Only all 1,000 ids give that order,
    so fewer are the model's own but have no known place.
    """
    if len(labels) == IMAGENET_CLASSES and all(map(WORDNET_ID.fullmatch, classes)):
        whole = len(classes) == IMAGENET_CLASSES
        return {name: place for place, name in enumerate(sorted(classes))} if whole else {}
    if list(classes) == list(labels):
        return {name: place for place, name in enumerate(classes)}
    names = [{_plain(name) for name in [label, *label.split(",")]} for label in labels]
    uses = Counter(name for synonyms in names for name in synonyms)
    places = {name: i for i, synonyms in enumerate(names) for name in synonyms if uses[name] == 1}
    if all(_plain(name) in places for name in classes):
        return {name: places[_plain(name)] for name in classes}
    return None


def _plain(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


def fine_tune_images(
    pretrained: ImageClassifier,
    classes: Sequence[str],
    train: pd.DataFrame,
    validation: pd.DataFrame,
    settings: TuningSettings,
    seed: int,
    checkpoint: Path | None = None,
) -> tuple[ImageClassifier, pd.DataFrame]:
    """The encoder, trained in place under a new head for `classes`; and the curves."""
    torch.manual_seed(seed)
    classifier = ImageClassifier(
        pretrained.encoder, classes, pretrained.framing, mean_pooled=pretrained.mean_pooled
    ).to(pretrained.device)
    places = {name: place for place, name in enumerate(classes)}
    targets, held_out = (torch.tensor([places[c] for c in p.label]) for p in (train, validation))
    curves = tune(
        classifier,
        lambda rows: classifier(classifier.pixels(train.path.iloc[rows.tolist()])),
        targets,
        lambda: cross_entropy(classifier.logits(validation.path), held_out).item(),
        settings,
        seed,
        section="images.tuning",
        checkpoint=checkpoint,
    )
    return classifier, curves
