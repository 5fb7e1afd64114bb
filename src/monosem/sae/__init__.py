"""Sparse autoencoders on one of the encoder's layers."""

from monosem import offer

_NAMES = {
    "export": "saelens_files",
    "model": "VARIANTS",
    "naming": "Names control_dictionaries evidence mean_purity name_units purity",
    "quality": "ablation mean_features sae_quality",
    "train": "train_sae",
    "words": "WordNames name_by_words vocabulary word_evidence",
}
__getattr__, __dir__, __all__ = offer(__name__, _NAMES)
