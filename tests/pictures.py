"""Small image folders and checkpoints that the image tests share."""

import string

import numpy as np
import torch
import transformers
from PIL import Image

from monosem.images.models import load_vision_model
from monosem.sae.model import LayerNormed

SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
VISION = SIZES | {"num_hidden_layers": 3, "image_size": 40, "patch_size": 8}


def write_images(folder, names, size=(50, 44)):
    """Noise, which is redder in files whose path holds `red`."""
    for seed, name in enumerate(names):
        pixels = np.random.default_rng(seed).integers(0, 128, (size[1], size[0], 3), np.uint8)
        pixels[..., 0 if "red" in name else 2] += 120
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name)
    return [folder / name for name in names]


def write_checkpoint(folder, kind):
    """A tiny model with its processor, as transformers saves them. No bias is left at zero."""
    torch.manual_seed(0)
    if kind.startswith("vit"):
        config = transformers.ViTConfig(**VISION, num_labels=3)
        build = (
            transformers.ViTModel if kind == "vit-bare" else transformers.ViTForImageClassification
        )
        processor = transformers.ViTImageProcessorPil(size=40, image_mean=[0.4, 0.5, 0.6])
    else:
        words = [c + end for end in ("", "</w>") for c in string.ascii_lowercase + "."]
        words += ["<|startoftext|>", "<|endoftext|>"]
        vocabulary = {word: i for i, word in enumerate(words)}
        transformers.CLIPTokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
        text = SIZES | {"num_hidden_layers": 1, "vocab_size": len(words)}
        text |= {"bos_token_id": len(words) - 2, "eos_token_id": len(words) - 1}
        config = transformers.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=12)
        build = (
            transformers.CLIPModel if kind == "clip" else transformers.CLIPForImageClassification
        )
        processor = transformers.CLIPImageProcessorPil(size=40, crop_size=40)
    model = build(config).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.2 * torch.randn(weight.shape)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


def toy_vision(folder, kind):
    """A checkpoint as transformers runs it, its processor, and monosem's classifier of it."""
    model, processor = write_checkpoint(folder, kind)
    return model, processor, load_vision_model(str(folder), 40, ["red_fox", "whale"], [], 0).cpu()


def toy_patch_saes(width, layers):
    torch.manual_seed(2)
    return {layer: LayerNormed(width, 2 * width).requires_grad_(False) for layer in layers}
