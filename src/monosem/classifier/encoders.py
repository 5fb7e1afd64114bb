"""Loading an encoder and its tokenizer, by name or from a folder, or building a tiny one."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, models, pre_tokenizers, processors
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
)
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
SETTINGS = "classifier.encoder, comparison.encoders or audit.tokenizer"
USUAL = "Use one such as BERT, RoBERTa, DeBERTa, ELECTRA, MPNet or ModernBERT."
_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
TINY = {
    "tiny-modernbert": _SIZES | {"intermediate_size": 64, "cls_token_id": 2, "sep_token_id": 3},
    "tiny-bert": _SIZES | {"intermediate_size": 64},
    "tiny-roberta": _SIZES | {"intermediate_size": 64},
    "tiny-albert": _SIZES | {"intermediate_size": 64, "embedding_size": 16},
    "tiny-distilbert": _SIZES | {"hidden_dim": 64},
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


def load_encoder(name: str, texts: Iterable[str]) -> tuple[PreTrainedModel, Tokenizer]:
    """An encoder and its tokenizer."""
    tokenizer = load_tokenizer(name, texts)
    if name in TINY:
        config = AutoConfig.for_model(
            name.removeprefix("tiny-"),
            vocab_size=tokenizer.get_vocab_size(),
            max_position_embeddings=4096,
            pad_token_id=0,
            bos_token_id=2,
            eos_token_id=3,
            **TINY[name],
        )
        return AutoModel.from_config(config), tokenizer
    return _weights(AutoModel, name, spare="pooler"), tokenizer


def load_fine_tuned(name: str, settings: str = SETTINGS) -> tuple[PreTrainedModel, Tokenizer]:
    """A sequence classifier, with its own head, and its tokenizer."""
    model = _weights(AutoModelForSequenceClassification, name, settings=settings)
    return model, load_tokenizer(name, (), settings)


def saved_as_classifier(config: PreTrainedConfig) -> bool:
    """Whether the checkpoint behind this configuration has a head that classifies a whole text."""
    return any(kind.endswith("ForSequenceClassification") for kind in config.architectures or ())


def output_labels(name: str) -> list[str]:
    """What a fine-tuned sequence classifier calls its outputs. A plain encoder has none."""
    if name in TINY:
        return []
    with loading(name, SETTINGS):
        config = read_config(name)
    if not saved_as_classifier(config):
        return []
    if config.num_labels < 2 or config.problem_type in ("regression", "multi_label_classification"):
        raise UserError(
            f"{name} does not choose one class of several. monosem explains classifiers with an "
            "output for each class, under a softmax. Use one of those, or a plain encoder."
        )
    return [str(config.id2label[output]) for output in range(config.num_labels)]


def load_tokenizer(name: str, texts: Iterable[str], settings: str = SETTINGS) -> Tokenizer:
    """An encoder's tokenizer. Only a tiny encoder's reads `texts`, to learn its words."""
    if name in TINY:
        return _word_tokenizer(texts)
    with loading(name, settings):
        return own_tokenizer(read_tokenizer(name), name, settings)


def own_tokenizer(loaded: Any, name: str, settings: str) -> Tokenizer:
    """A copy of a tokenizer's steps, whose truncation and padding are ours to change."""
    try:
        own = Tokenizer.from_str(getattr(loaded, "backend_tokenizer", loaded).to_str())
    except Exception as error:  # it has no backend, or one with a step in Python
        raise UserError(
            f"The {type(loaded).__name__} of {name} runs in Python, so it cannot place its tokens "
            f"in the text or be saved with a run. Put another model in {settings}."
        ) from error
    special = [t.content for t in own.get_added_tokens_decoder().values() if t.special]
    if special and isinstance(own.model, models.Unigram):
        # These are ordinary pieces of its vocabulary too. A cut inside each keeps "</s>" as text.
        inside = "|".join(f"{re.escape(word[0])}(?={re.escape(word[1:])})" for word in special)
        cut = pre_tokenizers.Split(Regex(inside), "merged_with_previous")
        before = [] if own.pre_tokenizer is None else [own.pre_tokenizer]
        own.pre_tokenizer = pre_tokenizers.Sequence([*before, cut])
    return own


@contextmanager
def eager_attention(encoder: PreTrainedModel) -> Iterator[None]:
    """Attention by plain matrix products, in the place of the fused kernel."""
    usual = encoder.config._attn_implementation
    encoder.set_attn_implementation("eager")
    try:
        yield
    finally:
        encoder.set_attn_implementation(usual)


def check_encoder(model: PreTrainedModel, name: str) -> None:
    """Refuse a decoder, and any other design that has no embedding module and no padding."""
    config = model.config
    causal, pad = getattr(config, "is_decoder", False), getattr(config, "pad_token_id", None)
    if causal or not hasattr(model.base_model, "embeddings"):
        raise UserError(
            f"{name} is a {config.model_type} {'decoder' if causal else 'model'}, and not an "
            f"encoder of BERT's kind. {USUAL}"
        )
    if pad is None:
        raise UserError(f"{name} has no padding token. Set pad_token_id in its config. {USUAL}")


def _weights(kind: Any, name: str, spare: str = "", settings: str = SETTINGS) -> PreTrainedModel:
    with loading(name, settings):
        model = read_weights(kind, name, read_config(name), spare)
    check_encoder(model, name)
    return model


def _word_tokenizer(texts: Iterable[str]) -> Tokenizer:
    # The library's trainers break ties in hash order, so one seed would not fix a run.
    split = pre_tokenizers.Sequence([pre_tokenizers.Whitespace(), pre_tokenizers.Digits(True)])
    words = sorted({word for text in texts for word, _ in split.pre_tokenize_str(text)})
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *words]
    tokenizer = Tokenizer(models.WordLevel({w: i for i, w in enumerate(vocabulary)}, "[UNK]"))
    tokenizer.pre_tokenizer = split
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer
