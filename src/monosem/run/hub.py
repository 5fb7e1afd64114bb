"""Models' files in the Hugging Face cache."""

import sys
from contextlib import suppress
from pathlib import Path

from monosem.errors import UserError
from monosem.run.faults import refuse_full_disk

# Repositories also hold pickles, code, and the same weights for other frameworks.
CONFIG = ["config.json"]
WEIGHTS = ["model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json"]
TOKENIZER = ["tokenizer.json", "tokenizer_config.json", "vocab.txt", "vocab.json", "merges.txt"]
TOKENIZER += ["added_tokens.json", "special_tokens_map.json", "*.model"]  # the last, SentencePiece
PROCESSOR = ["preprocessor_config.json", "processor_config.json"]
PATIENCE = 10  # seconds, for a network that drops requests and does not refuse them


class Unavailable(UserError):
    """Why a model could not be had."""


class Hub:
    """Asks the hub only for what the cache lacks, and not again once it was out of reach."""

    def __init__(self) -> None:
        self._reachable = True

    def snapshot(self, name: str, revision: str, files: list[str]) -> Path:
        """The cached folder with those of `files` that the model has."""
        from huggingface_hub import get_cached_repo_tree, snapshot_download
        from huggingface_hub.errors import CachedRepoTreeNotFoundError
        from huggingface_hub.utils import disable_progress_bars

        def folder(cached: bool) -> Path:
            found = snapshot_download(
                name,
                revision=revision,
                allow_patterns=files,
                ignore_patterns="*/*",
                local_files_only=cached,
            )
            return Path(str(found))

        with suppress(OSError, ValueError, CachedRepoTreeNotFoundError):
            get_cached_repo_tree(name, revision=revision)  # without it, any part passes for whole
            return folder(cached=True)
        self._look_up(name, revision)
        print(f"Downloading {name}", file=sys.stderr)
        if not sys.stderr.isatty():
            disable_progress_bars()
        try:
            return folder(cached=False)
        except Exception as error:  # the hub's HTTP and Xet clients share no other base
            refuse_full_disk(str(error))
            raise Unavailable(f"the download broke off ({type(error).__name__}).") from None

    def _look_up(self, name: str, revision: str) -> None:
        from huggingface_hub import model_info
        from huggingface_hub.errors import HfHubHTTPError, HFValidationError

        if self._reachable:
            try:
                model_info(name, revision=revision, timeout=PATIENCE)
                return
            except HFValidationError:
                raise Unavailable("neither a folder nor a name on the hub.") from None
            except HfHubHTTPError as error:
                raise Unavailable(
                    f"no such folder, and the hub answers {error.response.status_code}. "
                    "Check the name. A private model needs HF_TOKEN."
                ) from None
            except Exception:
                self._reachable = False
        raise Unavailable("not in the cache, and the Hugging Face hub is out of reach.")
