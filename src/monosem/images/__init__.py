"""The second paper: image folders, a ViT, SAEs of its patches, and the gate."""

from monosem import offer

_NAMES = {
    "maps": "Recipe feature_maps peaks presence_map random_map strongest_features",
    "metrics": "Search faithfulness_correlation pixel_flipping probed saco score_maps",
    "models": "fine_tune_images load_vision_model own_classes",
    "saes": "Plan patch_quality train_patch_saes",
    "views": "differences feature_figure means_table paired_tests provenance sae_table "
    "side_by_side summary word",
}
__getattr__, __dir__, __all__ = offer(__name__, _NAMES)
