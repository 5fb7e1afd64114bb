"""The encoder that is explained: its tokens, trunk, tail and fine-tuning."""

from monosem import offer

_NAMES = {
    "activations": "within_tokens",
    "bring": "check_labels",
    "encoders": "TINY load_tokenizer",
    "finetune": "adapt fine_tune",
    "model": "Classifier",
    "quality": "auc_gap chance_probabilities classification_quality logistic_probabilities",
    "tokens": "cut_shares field_lengths",
}
__getattr__, __dir__, __all__ = offer(__name__, _NAMES)
