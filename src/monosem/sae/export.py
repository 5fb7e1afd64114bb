"""A trained SAE as the two files that SAELens's `SAE.load_from_disk` reads."""

import json
from dataclasses import dataclass
from pathlib import Path, PurePath

from torch import Tensor

from monosem.core.storage import save_tensors
from monosem.sae.model import Gated, JumpReLU, LayerNormed, SparseAutoencoder, TopK

FORMAT = "6.0.0"  # SAELens reads a file that names no version by the rules of its version 5


@dataclass(frozen=True)
class Weights:
    """Tensors under SAELens's names."""

    tensors: dict[str, Tensor]

    def save(self, path: Path) -> None:
        save_tensors(path, self.tensors)


def saelens_files(sae: SparseAutoencoder, model: str, layer: int) -> dict[str, str | Weights]:
    """Each file's content by its name, for an SAE of the model's states after `layer` blocks.

    The input's centre and scale are folded into the weights, so SAELens takes raw states.
    """
    features, width = sae.decoder.shape
    normed = isinstance(sae, LayerNormed)
    # SAELens's layer norm divides by the sample's standard deviation, not the population's.
    scale = (1 - 1 / width) ** 0.5 if normed else sae.scale
    weights = {
        "W_enc": sae.encoder.T / scale,
        "b_enc": sae.encoder_bias,
        "W_dec": sae.decoder * scale,
        "b_dec": sae.decoder_bias * scale + sae.centre,
    }
    config = {
        "architecture": "standard" if normed else sae.variant,
        "d_in": width,
        "d_sae": features,
        "dtype": "float32",
        "device": "cpu",
        "apply_b_dec_to_input": True,
        "normalize_activations": "layer_norm" if normed else "none",
        "reshape_activations": "none",
        "metadata": {
            "sae_lens_version": FORMAT,
            "sae_lens_training_version": None,
            "trained_with": "monosem",
            "model_name": PurePath(model).name,  # a folder's path would name the user's machine
            "hook_name": f"hidden_states.{layer}",
        },
    }
    if isinstance(sae, TopK):
        config |= {"k": sae.k, "rescale_acts_by_decoder_norm": False}
    if isinstance(sae, JumpReLU):
        weights["threshold"] = sae.log_threshold.exp()
    if isinstance(sae, Gated):
        gate = weights.pop("b_enc")
        weights |= {"b_gate": gate, "r_mag": sae.log_gain, "b_mag": sae.magnitude_bias}
    return {"cfg.json": json.dumps(config, indent=2), "sae_weights.safetensors": Weights(weights)}
