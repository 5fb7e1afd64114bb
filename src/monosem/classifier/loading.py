"""How every pretrained model is read, of text or of images."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoTokenizer, PreTrainedConfig, PreTrainedModel
from transformers.utils import logging

from monosem.classifier.revisions import REVISIONS, conversion
from monosem.errors import UserError

# How a model was last called is saved with it. None of this is part of what it computes.
PLAIN_CALL = {
    "return_dict": True,
    "output_attentions": False,
    "output_hidden_states": False,
    "chunk_size_feed_forward": 0,
    "_attn_implementation": None,
}


def source(name: str) -> dict[str, Any]:
    """The options of `from_pretrained`: the pinned commit, and none of the model's own code."""
    return {"revision": REVISIONS.get(name, "main"), "trust_remote_code": False}


def read_config(name: str) -> PreTrainedConfig:
    """A model's configuration, set to return its states by name and nothing else."""
    config = AutoConfig.from_pretrained(name, **source(name))
    for part in filter(None, [config, *(getattr(config, key) for key in config.sub_configs)]):
        part.update(PLAIN_CALL)
    return config


def read_tokenizer(name: str) -> Any:
    """A model's tokenizer, as transformers runs it."""
    tokenizer = AutoTokenizer.from_pretrained(name, **source(name))
    # With no files, transformers makes one that knows the special tokens and no more.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise UserError(
            f"{name} has no tokenizer.json, vocabulary or SentencePiece model. Save the tokenizer "
            "beside the model, with tokenizer.save_pretrained(folder)."
        )
    return tokenizer


def read_weights(kind: Any, name: str, config: PreTrainedConfig, spare: str) -> PreTrainedModel:
    """A whole model in float32, from safetensors. It may lack only the module `spare`."""
    if Path(name, "adapter_config.json").exists():  # transformers would load it, pickled or not
        raise UserError(f"{name} holds an adapter. Merge it, and save the model to a new folder.")
    if any(Path(name).glob("pytorch_model*.bin")) and not any(Path(name).glob("model*safetensors")):
        raise UserError(f"{name}: {conversion(name)}")
    options = {"dtype": "float32", "use_safetensors": True, "output_loading_info": True}
    model, found = kind.from_pretrained(name, config=config, **options, **source(name))
    if missing := sorted(key for key in found["missing_keys"] if key.split(".")[0] != spare):
        raise UserError(
            f"{name} lacks {len(missing)} of its weights, such as {missing[0]}, so they would be "
            "random. Save the whole model with save_pretrained."
        )
    return model


@contextmanager
def loading(name: str, settings: str) -> Iterator[None]:
    """transformers keeps quiet, and its failure names the settings that may hold this model."""
    logging.set_verbosity_error()  # a checkpoint's unused heads are no news
    logging.disable_progress_bar()
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"  # it would open a pull request on the hub
    try:
        yield
    except UserError:
        raise
    except ImportError as error:
        raise UserError(
            f"{name} needs another package. {' '.join(str(error).split())}\n"
            f"Install it beside monosem, or put another model in {settings}."
        ) from error
    except Exception as error:  # tokenizers raises nothing narrower for a damaged file
        where = "that folder" if Path(name).is_dir() else "the Hugging Face hub or its cache"
        said = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Could not load {name!r} from {where}: {said}\n"
            "It needs safetensors weights, whole files and no code of its own. Save or download "
            f"it again, or put another model in {settings}."
        ) from error
