"""A toy model of superposition, whose true features are known."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from monosem.sae.settings import SAESettings


def toy_settings(variant: str, active: int) -> SAESettings:
    """An L1 penalty shrinks what it keeps, and needs slack: it aims at twice as many."""
    k = active if variant in ("topk", "jumprelu") else 2 * active
    sizes = {"expansion": 4, "steps": 2_000, "batch_size": 256, "learning_rate": 1e-2}
    return SAESettings.model_validate(sizes | {"variant": variant, "k": k})


def superposition(
    features: int, width: int, active: int, tokens: int, seed: int
) -> tuple[Float[Tensor, "tokens width"], Float[Tensor, "features width"]]:
    """h = W a, with `active` random features on in each token; and the planted directions Wᵀ."""
    draws = torch.Generator().manual_seed(seed)
    directions = normalize(torch.randn(features, width, generator=draws), dim=1)
    chosen = torch.rand(tokens, features, generator=draws).topk(active).indices
    strength = 0.5 + torch.rand(tokens, active, 1, generator=draws)
    return (strength * directions[chosen]).sum(1), directions


def recovery(
    planted: Float[Tensor, "features width"], found: Float[Tensor, "n width"]
) -> Float[Tensor, " features"]:
    """For each planted direction, the largest absolute cosine with any found one."""
    return (planted @ normalize(found.cpu(), dim=1).T).abs().amax(1)
