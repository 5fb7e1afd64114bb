"""Pretrained encoders, and tiny ones that need no download."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSequenceClassification,
    PreTrainedModel,
)

from monosem.classifier.loading import loading, read_config, read_tokenizer, read_weights
from monosem.errors import UserError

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


def load_fine_tuned(name: str) -> tuple[PreTrainedModel, Tokenizer]:
    """A sequence classifier, with its own head, and its tokenizer."""
    return _weights(AutoModelForSequenceClassification, name), load_tokenizer(name, ())


def output_labels(name: str) -> list[str]:
    """What a fine-tuned sequence classifier calls its outputs. A plain encoder has none."""
    if name in TINY:
        return []
    with loading(name, SETTINGS):
        config = read_config(name)
    if not any(kind.endswith("ForSequenceClassification") for kind in config.architectures or ()):
        return []
    if config.num_labels < 2 or config.problem_type in ("regression", "multi_label_classification"):
        raise UserError(
            f"{name} does not choose one class of several. monosem explains classifiers with an "
            "output for each class, under a softmax. Use one of those, or a plain encoder."
        )
    return [str(config.id2label[output]) for output in range(config.num_labels)]


def load_tokenizer(name: str, texts: Iterable[str]) -> Tokenizer:
    """An encoder's tokenizer. Only a tiny encoder's reads `texts`, to learn its words."""
    if name in TINY:
        return _word_tokenizer(texts)
    with loading(name, SETTINGS):
        loaded = read_tokenizer(name)
    try:
        return Tokenizer.from_str(loaded.backend_tokenizer.to_str())
    except Exception as error:  # it has no backend, or one with a step in Python
        raise UserError(
            f"The {type(loaded).__name__} of {name} runs in Python, so it cannot place its tokens "
            f"in the text or be saved with the run. Put another model in {SETTINGS}."
        ) from error


@contextmanager
def eager_attention(encoder: PreTrainedModel) -> Iterator[None]:
    """Attention by plain matrix products, in the place of the fused kernel."""
    usual = encoder.config._attn_implementation
    encoder.set_attn_implementation("eager")
    try:
        yield
    finally:
        encoder.set_attn_implementation(usual)


def _weights(kind: Any, name: str, spare: str = "") -> PreTrainedModel:
    with loading(name, SETTINGS):
        config = read_config(name)
        model = read_weights(kind, name, config, spare)
    causal, pad = getattr(config, "is_decoder", False), getattr(config, "pad_token_id", None)
    if causal or pad is None or not hasattr(model.base_model, "embeddings"):
        raise UserError(
            f"{name} is a {config.model_type} {'decoder' if causal else 'model'}, and not an "
            f"encoder of BERT's kind. {USUAL}"
        )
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
