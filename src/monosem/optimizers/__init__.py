"""Ways to merge several attributions into one."""

from monosem import offer

_NAMES = {
    "average": "mixed quadratic_weights rank_weights weight_table weights_of",
    "feo": "FEO read_people train_feo",
    "maps": "FEWEST correct_scores pc1_lead pca_map straightness subgroup_shares umap_map",
    "networks": "DEO TEO",
    "queries": "LookupTable ask fit_lookup training_passes",
    "sweeps": "TERMS constraint_layouts group_candidates lambda_candidates rate_candidates "
    "standings",
    "train": "Design optimized_scores printed_terms",
}
__getattr__, __dir__, __all__ = offer(__name__, _NAMES)
