"""Ways to merge several attributions into one."""

from monosem import offer

_NAMES = {
    "average": "mixed quadratic_weights weight_table weights_of",
    "feo": "FEO read_people train_feo",
    "feo_words": "fit_word_feo",
    "maps": "FEWEST correct_scores pc1_share pca_map straightness umap_map",
    "networks": "DEO TEO",
    "queries": "LookupTable ask fit_lookup",
    "train": "Design feature_umap optimized_scores",
}
__getattr__, __dir__, __all__ = offer(__name__, _NAMES)
