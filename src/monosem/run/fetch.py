"""Downloading all that a book needs, before its first notebook starts."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from nbformat import NotebookNode

from monosem.classifier.revisions import BUILT, IMAGENET_VIT, REVISIONS, conversion
from monosem.cohorts.load import DOWNLOADED, source_files
from monosem.errors import UserError
from monosem.images.folders import load_images
from monosem.images.layouts import WORDNET_ID
from monosem.run.processes import refuse_full_disk
from monosem.run.project import code_cells
from monosem.run.start import Choices
from monosem.settings import load_settings

# Repositories also hold pickles, code, and the same weights for other frameworks.
INDEX, TOKENIZER_CONFIG = "model.safetensors.index.json", "tokenizer_config.json"
CONFIG = ["config.json"]
WEIGHTS = ["model.safetensors", "model-*-of-*.safetensors", INDEX]
TOKENIZER = ["tokenizer.json", TOKENIZER_CONFIG, "vocab.txt", "vocab.json", "merges.txt"]
TOKENIZER += ["added_tokens.json", "special_tokens_map.json", "*.model"]  # the last, SentencePiece
PROCESSOR = ["preprocessor_config.json", "processor_config.json"]
PATIENCE = 10  # seconds, for a network that drops requests and does not refuse them
OUT_OF_REACH = "not in the cache, or only in part, and the Hugging Face hub is out of reach."
TOKEN = "HF_TOKEN, or `hf auth login`"
# A comparison encoder with no safetensors is left out by its chapter, which says so.
INDISPENSABLE = ("classifier.encoder", "images.model")


class Unavailable(UserError):
    """Why a model could not be had."""


class Hub:
    """Asks the hub only for what the cache lacks, and not again once it was out of reach."""

    def __init__(self) -> None:
        self._reachable = True

    def snapshot(self, name: str, revision: str, parts: Sequence[list[str]]) -> Path:
        """The cached folder with those files of `parts` that the model has."""
        from huggingface_hub import get_cached_repo_tree, model_info, snapshot_download
        from huggingface_hub.errors import CachedRepoTreeNotFoundError
        from huggingface_hub.utils import disable_progress_bars

        def folder(cached: bool) -> Path:
            found = snapshot_download(
                name,
                revision=revision,
                allow_patterns=[file for part in parts for file in part],
                ignore_patterns="*/*",
                local_files_only=cached,
            )
            return Path(str(found))

        with suppress(OSError, ValueError, CachedRepoTreeNotFoundError):
            if found := _loadable(name, revision, parts):
                return found
            get_cached_repo_tree(name, revision=revision)  # without it, any part passes for whole
            return folder(cached=True)
        reason = OUT_OF_REACH
        if self._reachable:
            try:
                model_info(name, revision=revision, timeout=PATIENCE)
            except Exception as error:  # the hub's HTTP and Xet clients share no other base
                reason = _refusal(error) or OUT_OF_REACH
                self._reachable = reason != OUT_OF_REACH
            else:
                print(f"Downloading {name}", file=sys.stderr)
                if not sys.stderr.isatty():
                    disable_progress_bars()
                try:
                    return folder(cached=False)
                except Exception as error:
                    refuse_full_disk(str(error))
                    broke = f"the download broke off ({type(error).__name__}). Try again."
                    reason = _refusal(error) or broke
        if revision != "main" and (other := _loadable(name, "main", parts)):
            reason += f" Another commit than the tested one is cached. To use it, name {other}"
        raise Unavailable(reason)


def _loadable(name: str, revision: str, parts: Sequence[list[str]]) -> Path | None:
    """The folder that `from_pretrained` left, if whole. It keeps no list of the model's files."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json", revision=revision)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent

    def has(*patterns: str) -> bool:
        return all(any(path.is_file() for path in folder.glob(pattern)) for pattern in patterns)

    def settled(file: str) -> bool:
        """Whether the cache has the file, or a note that the model has none."""
        return try_to_load_from_cache(name, file, revision=revision) is not None

    shards = json.loads((folder / INDEX).read_bytes())["weight_map"].values() if has(INDEX) else ()
    pickled = has("pytorch_model.bin") and settled("model.safetensors")
    weights = has("model.safetensors") or has(INDEX, *set(shards)) or pickled
    words = any(map(has, ["tokenizer.json", "vocab.txt", "*.model"]))
    found = [
        (WEIGHTS, weights),
        (PROCESSOR, any(map(has, PROCESSOR))),
        (TOKENIZER, settled(TOKENIZER_CONFIG) and (words or has("vocab.json", "merges.txt"))),
    ]
    return folder if all(whole for part, whole in found if part in parts) else None


def _refusal(error: BaseException | None) -> str | None:
    """What the hub, or the disk, had against a request. The client may wrap it in another error."""
    from huggingface_hub import errors

    match error:
        case None:
            return None
        case errors.HFValidationError():
            return "neither a folder nor a name on the hub."
        case errors.GatedRepoError():
            return f"it is gated. Accept its terms on its page on the hub, and set {TOKEN}."
        case errors.RevisionNotFoundError():
            return "the hub no longer has the commit that is asked for. Name a folder instead."
        case errors.HfHubHTTPError():
            status = error.response.status_code
            if status in (401, 404):  # without a token, the hub answers 401 to a mistyped name
                return (
                    f"no such folder, and the hub answers {status}. Check the name. A private "
                    f"model needs a valid token: {TOKEN}."
                )
            fix = "The hub, or a proxy, is failing. Try again later."
            if status == 403:
                fix = "Check that your token may read it, and that no proxy forbids the hub."
            if status == 429:
                fix = f"That is its limit on requests. Wait a few minutes, or set {TOKEN}."
            return f"the hub answers {status}. {fix}"
        case PermissionError():
            return f"{error.filename} cannot be written. Set HF_HOME to a folder of your own."
    return _refusal(error.__cause__)


def fetch(choices: Choices, notebooks: Iterable[NotebookNode]) -> None:
    """Download what these notebooks need and the caches lack, or name all that is missing."""
    settings, hub, missing = load_settings(choices.scale, choices.changes), Hub(), []
    try:
        source_files(choices.cohort, choices.data)
    except UserError as error:
        if choices.cohort not in DOWNLOADED or choices.data:
            raise
        missing.append(f"{DOWNLOADED[choices.cohort]}: {error}")
    code = "\n".join(cell.source for notebook in notebooks for cell in code_cells(notebook))

    def get(key: str, name: str, *parts: list[str]) -> Path | None:
        # A chapter that is left out, such as those on images, needs no model.
        if f"settings.{key.partition('.')[0]}" not in code:
            return None
        if Path(name).is_dir():
            return Path(name)
        if name in BUILT:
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
