"""The fewest passes of the trunk, forwards or backwards, that a method needs."""

from monosem.attribution.explanations import Key
from monosem.attribution.settings import AttributionSettings


def fewest_passes(settings: AttributionSettings, fields: int) -> dict[Key, int]:
    """For one patient. The SAE route adds one backward pass for each method."""
    line = settings.steps + 1  # from the reference to the record, both included
    shap = 1 + settings.samples + min(settings.samples, settings.baselines)
    six = {"activation": 1, "gradient_x_activation": 1, "feature_ablation": 2}
    six |= {"integrated_gradients": 2, "conductance": line, "gradient_shap": shap}
    passes = {(method, "position"): n for method, n in six.items()}
    passes |= {(method, "sae"): n + 1 for method, n in six.items()}
    for merger in ("teo", "quadratic"):  # the methods share the record and the reference
        passes[merger, "position"] = line + shap - 1
        passes[merger, "sae"] = line + shap - 1 + len(six)
    passes |= {("feo", "position"): 1, ("feo", "sae"): 1, ("additive", "input"): 1}
    return passes | {("input_gradient", "input"): 2, ("occlusion", "input"): fields + 1}


def training_passes(queries: int, people: int) -> dict[str, int]:
    """The queries and each person's own record. FEO reads that again, and one neighbour."""
    return {"feo": queries + 3 * people, "additive": queries + people}
