"""How every pretrained model is read, of text or of images."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from transformers.utils import logging

from monosem.classifier.revisions import REVISIONS
from monosem.errors import UserError


def source(name: str) -> dict[str, Any]:
    """The options of `from_pretrained`: the pinned commit, and none of the model's own code."""
    return {"revision": REVISIONS.get(name, "main"), "trust_remote_code": False}


@contextmanager
def loading(name: str, settings: str) -> Iterator[None]:
    """transformers keeps quiet, and its failure names the settings that may hold this model."""
    logging.set_verbosity_error()  # a checkpoint's unused heads are no news
    logging.disable_progress_bar()
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"  # it would open a pull request on the hub
    try:
        yield
    except (OSError, SafetensorError, ValueError) as error:
        where = "that folder" if Path(name).is_dir() else "the Hugging Face hub or its cache"
        raise UserError(
            f"Could not load {name!r} from {where}: {str(error).splitlines()[0]}\n"
            "It needs safetensors weights, and no code of its own. Check the name and the "
            f"connection, put the model's folder in {settings}, or use SCALE=smoke, which needs "
            "no hub."
        ) from error
