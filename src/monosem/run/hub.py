"""Models' files in the Hugging Face cache."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from monosem.errors import UserError
from monosem.run.faults import refuse_full_disk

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
