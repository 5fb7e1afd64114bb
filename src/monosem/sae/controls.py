"""Dictionaries that nobody trained, with as many active units a token as a trained SAE."""

import torch
from jaxtyping import Float
from torch import Tensor

from monosem.sae.model import SparseAutoencoder, TopK


def control_dictionaries(
    sae: SparseAutoencoder, h: Float[Tensor, "tokens width"], seed: int
) -> dict[str, SparseAutoencoder]:
    """Neurons and principal components, each with both signs, and an SAE as it starts out."""
    x, width = sae.standardise(h), h.shape[1]
    active = max(1, round(float(sae.encode(h[:2_048]).sign().sum(1).mean())))
    neurons = torch.diag(1 / x.std(0).clamp(min=1e-6))
    components = torch.linalg.eigh(x.T.cov().cpu()).eigenvectors.T.to(h.device)
    draws = torch.Generator().manual_seed(seed)
    random = torch.randn(len(sae.decoder), width, generator=draws).to(h.device)
    directions = {
        "untrained": torch.nn.functional.normalize(random, dim=1),
        "neurons": torch.cat([neurons, -neurons]),
        "components": torch.cat([components, -components]),
    }
    return {name: _keeping_largest(sae, rows, active) for name, rows in directions.items()}


def _keeping_largest(like: SparseAutoencoder, directions: Tensor, k: int) -> SparseAutoencoder:
    features, width = directions.shape
    control = TopK(width, features, k).requires_grad_(False).to(directions.device)
    control.encoder.copy_(directions)
    control.decoder.copy_(directions)
    control.centre, control.scale = like.centre, like.scale
    return control
