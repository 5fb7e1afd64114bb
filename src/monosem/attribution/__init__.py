"""Token scores for a prediction, by each method and route."""

from monosem import offer

_NAMES = {
    "explaining": "Method catalogue constant_control count_passes explain input_gradient "
    "joint_passes random_control",
    "games": "occlusion shapley_samples",
    "gating": "NORMALISATIONS gated_attention transmm",
    "methods": "activation conductance deeplift_shap feature_ablation gradient_shap "
    "gradient_x_activation integrated_gradients trace",
    "patient": "each_patient",
    "presence": "presence_gradient",
    "words": "deletion_regression word_integrated_gradients word_occlusion",
}
__getattr__, __dir__, __all__ = offer(__name__, _NAMES)
