"""`monosem fetch`: everything that a book would download, before its first notebook starts."""

import json
from collections.abc import Iterable
from pathlib import Path

from nbformat import NotebookNode

from monosem.classifier.revisions import IMAGENET_VIT, REVISIONS
from monosem.cohorts.image_layouts import WORDNET_ID
from monosem.cohorts.images import load_images
from monosem.cohorts.load import source_files
from monosem.errors import UserError
from monosem.run.hub import CONFIG, PROCESSOR, TOKENIZER, WEIGHTS, Hub, Unavailable
from monosem.run.settings import Settings, load_settings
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

    def get(key: str, name: str, files: list[str]) -> Path | None:
        # A chapter that is left out, such as those on images, needs no model.
        if f"settings.{key.partition('.')[0]}" not in code:
            return None
        if Path(name).is_dir():
            return Path(name)
        if name.startswith("tiny-") and "/" not in name:  # built on the spot
            return None
        try:
            folder = hub.snapshot(name, REVISIONS.get(name, "main"), files)
        except Unavailable as error:
            missing.append(f"{name} ({key}): {error}")
            return None
        if key in INDISPENSABLE and not any(folder.glob("*.safetensors")):
            missing.append(f"{name} ({key}): it has no safetensors weights, and no other is read.")
        return folder

    get("classifier.encoder", settings.classifier.encoder, CONFIG + TOKENIZER + WEIGHTS)
    for encoder in settings.comparison.encoders:
        get("comparison.encoders", encoder, CONFIG + TOKENIZER + WEIGHTS)
    get("audit.tokenizer", settings.audit.tokenizer, CONFIG + TOKENIZER)
    vision = get("images.model", settings.images.model, CONFIG + PROCESSOR + TOKENIZER + WEIGHTS)
    if vision and _borrows_class_names(vision, settings, choices.images):
        get("images.classes", IMAGENET_VIT, CONFIG)
    if missing:
        lines = "".join(f"  {line}\n" for line in missing)
        raise UserError(
            f"No notebook was run, because these are missing:\n{lines}"
            "On a machine with no network, first run `make fetch` with the same choices on one "
            "that has it and shares its cache. A model's folder can stand for its name, and "
            "SCALE=smoke needs no model."
        )


def _borrows_class_names(model: Path, settings: Settings, images: Path | None) -> bool:
    """CLIP takes ImageNet's names where neither the settings nor the folder give any."""
    try:
        kind = json.loads((model / "config.json").read_bytes()).get("model_type")
    except (OSError, ValueError):
        raise UserError(f"{model} has no readable config.json. Check images.model.") from None
    if kind != "clip" or settings.images.classes:
        return False
    return all(map(WORDNET_ID.fullmatch, load_images(images, public=False, seed=0).classes))
