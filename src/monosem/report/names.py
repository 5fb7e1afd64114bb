"""What the pages call the tables' keys. A name that is not here is shown as it is."""

from pathlib import PurePath

import pandas as pd

METHODS = {  # in the order in which pages list them
    "activation": "Activation",
    "conductance": "Conductance",
    "feature_ablation": "Feature ablation",
    "gradient_shap": "GradientSHAP",
    "gradient_x_activation": "Gradient × Activation",
    "integrated_gradients": "Integrated Gradients",
    "deeplift_shap": "DeepLIFT SHAP",
    "average": "Weighted average",
    "teo": "TEO",
    "teo_umap": "TEO-UMAP",
    "deo": "DEO",
    "feo": "FEO",
    "presence": "Presence gradient",
    "quadratic": "Quadratic aggregate",
    "transmm": "TransMM",
    "gated_attention": "Gated attention",
    "occlusion": "Occlusion",
    "shapley": "Sampled Shapley",
    "regression": "Regression on deletions",
    "additive": "Lookup table",
    "input_gradient": "Input gradient",
    "random": "Random control",
    "constant": "Constant control",
}
NAMES = METHODS | {
    "teo_printed": "TEO, Eq. 33 as printed",
    "binary": "Binary",
    "three_class": "Three classes",
    "multi_class": "All classes",
    "iid": "in distribution",
    "ood": "out of distribution",
    "position": "No SAE",
    "pullback": "Pull-back",
    "sae": "SAE",
    "input": "Input",
    "gini": "Gini",
    "token_gini": "Token Gini",
    "ris": "RIS",
    "ros": "ROS",
    "faithfulness": "Faithfulness",
    "masking": "Faithfulness to masking",
    "experts": "Agreement with experts",
    "word": "Words",
    "sentence": "Sentences",
    "deletion": "Deletion area",
    "insertion": "Insertion area",
    "unrelated_share": "Share on unrelated fields",
    "random_head": "Similarity, random head",
    "random_model": "Similarity, random model",
    "reliance": "The classifier's reliance",
    "swap_error": "Relative error on swaps",
    "instability": "Relative change at a neighbour",
    "chosen": "chosen route",
    "retest": "Change on retest",
    "saco": "SaCo",
    "correlation": "Faithfulness correlation",
    "pixel_flipping": "Pixel flipping",
    "trained": "Trained SAE",
    "untrained": "Untrained SAE",
    "neurons": "Neurons",
    "components": "Principal components",
    "accuracy": "Accuracy",
    "f1": "F1",
    "roc_auc": "ROC-AUC",
    "pr_auc": "PR-AUC",
    "topk": "TopK",
    "standard": "Standard",
    "jumprelu": "JumpReLU",
    "gated": "Gated",
    "value_variance": "Variance explained, values",
    "total_variance": "Variance explained, all",
    "l0": "L0",
    "zero_shot": "Zero-shot",
    "k_shot": "K-shot",
    "lora": "LoRA",
    "full": "Full fine-tuning",
    "dead_share": "Dead share",
    "kl": "KL (nats)",
    "mse": "MSE",
    "loss": "Loss",
    "log_ris": "log₁₀ RIS",
    "log_ros": "log₁₀ ROS",
    "density": "1 − Gini",
    "similarity": "Relative MSE",
    "umap": "UMAP penalty",
    "changed_share": "Predictions changed",
    "spliced_accuracy": "Accuracy, spliced",
    "highlights_with_text": "Highlights with text",
    "highlights_only": "Highlights only",
    "random_highlights": "Random highlights",
    "text_only": "Text only",
}
KEYS = (
    "task",
    "split",
    "method",
    "route",
    "against",
    "against_route",
    "metric",
    "variant",
    "regime",
    "dictionary",
)


def name(*keys: str) -> str:
    """The keys' names, joined by commas."""
    return ", ".join(NAMES.get(key, key) for key in keys)


def encoder_name(encoder: str) -> str:
    """An encoder without its owner, or without the path of its folder."""
    return PurePath(encoder).name


def named(frame: pd.DataFrame) -> pd.DataFrame:
    """A tidy table with its keys spelt out. Columns that hold a cohort's own words stay."""
    return frame.assign(
        **{key: frame[key].map(name, na_action="ignore") for key in KEYS if key in frame}
    )


def in_method_order(frame: pd.DataFrame) -> pd.DataFrame:
    """Layer methods first, a reader's own among them; then optimizers; then the controls."""
    places = {method: float(i) for i, method in enumerate(METHODS)}
    own = places["average"] - 0.5
    return frame.sort_values("method", key=lambda m: m.map(places).fillna(own), kind="stable")
