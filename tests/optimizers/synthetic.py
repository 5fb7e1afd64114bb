"""Small made-up explanations, with a known structure."""

import pandas as pd
import torch

from monosem.attribution.explanations import Explanations
from monosem.optimizers.networks import DEO, TEO
from monosem.optimizers.train import Design, train_optimizer
from monosem.settings import OptimizerSettings

ROUTE = "sae"
JITTER = {"steady": 0.02, "wobbly": 0.1, "wild": 0.4}  # how far a method moves at a neighbour
WEIGHTS = pd.Series(1 / 3, index=list(JITTER))
TOKENS = 24
SMALL = {"width": 16, "steps": 120, "batch_size": 16, "learning_rate": 1e-2, "checks": 2}
OPTIMIZERS = {"teo": (TEO, False), "teo_umap": (TEO, True), "deo": (DEO, False)}


def synthetic(patients, seed, fields=7, neighbours=2):
    """Each method is a noisy view of one signal. A field has two tokens, or three if it is last
    in an odd row, so half of the records are padded."""
    draws = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(patients, *shape, generator=draws)

    place = torch.arange(2 * fields + 1).repeat(patients, 1)
    content = place < 2 * fields + torch.arange(patients)[:, None] % 2
    signal, tokens = normal(1, place.shape[1]), place.shape[1]
    scores = {}
    for method, jitter in JITTER.items():
        moves = torch.cat([torch.zeros_like(signal), jitter * normal(neighbours, tokens)], 1)
        scores[method, ROUTE] = (signal + 0.2 * normal(1, tokens) + moves) * content[:, None]
    side = torch.tensor([[2.0, -2.0], [-2.0, 2.0]])[torch.arange(patients) % 2, None]
    return Explanations(
        patients=tuple(f"p{i:03}" for i in range(patients)),
        field=torch.where(content, (place // 2).clamp(max=fields - 1), -1),
        is_value=content & ((place % 2 == 1) | (place == 2 * fields)),
        end=place + 1,
        logits=side + 0.1 * normal(1 + neighbours, 2),
        start_logits=torch.zeros(patients, 1, 2),
        distance=torch.full((patients, neighbours), 0.05),
        scores=scores,
    )


TRAIN, HELD_OUT = synthetic(128, seed=0), synthetic(64, seed=1)


def fit(optimizer, train=TRAIN, held_out=HELD_OUT, seed=0, **changes):
    network, constrained = OPTIMIZERS[optimizer]
    settings = OptimizerSettings(**(SMALL | changes))
    design = Design(network, ROUTE, settings, constrained)
    return train_optimizer(design, train, held_out, WEIGHTS, TOKENS, seed)


def held_out_terms(curve):
    """Each term after the last step."""
    return curve[curve.part == "validation"].groupby("metric").value.last()
