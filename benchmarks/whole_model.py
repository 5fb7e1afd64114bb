"""The peer's side: Captum's Layer* classes on the whole of a plain transformers model."""

from pathlib import Path

import numpy as np
import torch
from captum import attr
from safetensors.torch import load_file
from torch import nn
from transformers import AutoModel
from transformers.utils import logging

from benchmarks.records import SAMPLES, SEED, STEPS

logging.disable_progress_bar()
DEVICE = torch.accelerator.current_accelerator(check_available=True) or "cpu"


class Whole(nn.Module):
    """From the embeddings to the logits. `layer` marks the last hidden states of the fields."""

    def __init__(self, folder):
        super().__init__()
        self.encoder, self.layer = AutoModel.from_pretrained(Path(folder, "encoder")), nn.Identity()
        width = self.encoder.config.hidden_size
        hidden = nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width)
        self.head = nn.Sequential(*hidden, nn.Linear(width, 2))
        self.head.load_state_dict(load_file(Path(folder, "head")))
        self.eval().requires_grad_(False).to(DEVICE)
        inputs = load_file(Path(folder, "inputs"), str(DEVICE))
        self.points, self.starts, self.target = (inputs[k] for k in ("points", "starts", "target"))
        self(self.points[:1])  # to warm up

    def forward(self, x):
        with self.encoder.embeddings.register_forward_hook(lambda *_: x):
            h = self.encoder(x.new_zeros(x.shape[:2], dtype=torch.long)).last_hidden_state
        return self.head(self.layer(h[:, 1:-1]).mean(1))

    def log_odds(self, x):
        logits = self(x)
        return logits[:, self.target] - logits[:, 1 - self.target]

    def scores(self, method, x):
        """One method's score for each token, in batches of as many tokens as monosem's."""
        model, start = (self.log_odds, self.layer), self.starts[:1]
        x, batch = (
            x.clone().requires_grad_(),
            max(2, (16_384 if x.is_cuda else 2_048) // x.shape[1]),
        )
        path = {"n_steps": STEPS, "internal_batch_size": batch}
        if method == "activation":
            phi = attr.LayerActivation(*model).attribute(x)
        elif method == "gradient_x_activation":
            phi = attr.LayerGradientXActivation(*model).attribute(x)
        elif method == "integrated_gradients":
            phi = attr.LayerIntegratedGradients(*model).attribute(x.detach(), start, **path)
        elif method == "conductance":
            path["method"] = "riemann_trapezoid"
            phi = attr.LayerConductance(*model).attribute(x.detach(), start, **path)
        elif method == "gradient_shap":
            np.random.seed(SEED)
            phi = attr.LayerGradientShap(*model).attribute(x.detach(), self.starts[1:], SAMPLES)
        else:
            reference = attr.LayerActivation(*model).attribute(start)
            tokens = torch.arange(reference.shape[1], device=x.device)[None, :, None]
            phi = attr.LayerFeatureAblation(*model).attribute(
                x.detach(), reference, layer_mask=tokens, perturbations_per_eval=batch
            )[..., :1]
        return phi.detach().sum(-1)[0].cpu()
