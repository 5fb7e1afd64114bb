"""`monosem fetch`: everything that a book would download, before its first notebook starts."""

import json
from collections.abc import Iterable
from pathlib import Path

from nbformat import NotebookNode

from monosem.classifier.revisions import IMAGENET_VIT, REVISIONS, conversion
from monosem.cohorts.image_layouts import WORDNET_ID
from monosem.cohorts.images import load_images
from monosem.cohorts.load import source_files
from monosem.errors import UserError
from monosem.run.hub import CONFIG, PROCESSOR, TOKENIZER, WEIGHTS, Hub, Unavailable
from monosem.run.settings import load_settings
from monosem.run.staleness import code_cells
from monosem.run.start import Choices

# A comparison encoder with no safetensors is left out by its chapter, which says so.
INDISPENSABLE = ("classifier.encoder", "images.model")


def fetch(choices: Choices, notebooks: Iterable[NotebookNode]) -> None:
    """Download what these notebooks need and the caches lack, or name all that is missing."""
    settings, hub, missing = load_settings(choices.scale, choices.changes), Hub(), []
    try:
        source_files(choices.cohort, choices.data)
    except UserError as error:
        if choices.cohort != "nhanes" or choices.data:
            raise
        missing.append(f"NHANES: {error}")
    code = "\n".join(cell.source for notebook in notebooks for cell in code_cells(notebook))

    def get(key: str, name: str, *parts: list[str]) -> Path | None:
        # A chapter that is left out, such as those on images, needs no model.
        if f"settings.{key.partition('.')[0]}" not in code:
            return None
        if Path(name).is_dir():
            return Path(name)
        if name.startswith("tiny-") and "/" not in name:  # built on the spot
            return None
        try:
            folder = hub.snapshot(name, REVISIONS.get(name, "main"), [CONFIG, *parts])
        except Unavailable as error:
            missing.append(f"{name} ({key}): {error}")
            return None
        if key in INDISPENSABLE and not any(folder.glob("*.safetensors")):
            missing.append(f"{name} ({key}): {conversion(name)}")
            return None
        return folder

    get("classifier.encoder", settings.classifier.encoder, TOKENIZER, WEIGHTS)
    for encoder in settings.comparison.encoders:
        get("comparison.encoders", encoder, TOKENIZER, WEIGHTS)
    get("audit.tokenizer", settings.audit.tokenizer, TOKENIZER)
    images = settings.images
    vision = get("images.model", images.model, PROCESSOR, WEIGHTS)
    if vision and _reads_class_names(vision):
        get("images.model", images.model, PROCESSOR, WEIGHTS, TOKENIZER)
        how = settings.seed, images.layout, images.window
        named = images.classes or load_images(choices.images, False, *how).classes
        if all(map(WORDNET_ID.fullmatch, named)):  # then it takes ImageNet's names
            get("images.classes", IMAGENET_VIT)
    if missing:
        lines = "".join(f"  {line}\n" for line in missing)
        raise UserError(
            f"No notebook was run, because these are missing:\n{lines}"
            "On a machine with no network, first run `make fetch` with the same choices on one "
            "that has it and shares its cache. A model's folder can stand for its name, and "
            "SCALE=smoke needs no model."
        )


def _reads_class_names(model: Path) -> bool:
    """Whether it is a CLIP with no head of its own."""
    try:
        config = json.loads((model / "config.json").read_bytes())
    except (OSError, ValueError):
        raise UserError(f"{model} has no readable config.json. Check images.model.") from None
    headed = "CLIPForImageClassification" in (config.get("architectures") or ())
    return config.get("model_type") == "clip" and not headed
