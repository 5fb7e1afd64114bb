"""The SAE features that move the gates most, and where in which images they act."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from monosem.attribution.gating import EPSILON, NORMALISATIONS, feature_shares
from monosem.attribution.image_maps import Map, Recipe, Subject


class Feature(NamedTuple):
    """One feature of one block's SAE."""

    layer: int
    unit: int
    pull: float  # below 0 it suppresses, and above 0 it boosts


def effects(subject: Subject, layer: int, normalisation: str) -> Float[Tensor, "patches features"]:
    """How much of log_α w_t goes with each feature's share of s_t. The normalisation is held."""
    shares = feature_shares(subject.saes[layer], *subject.backward().states[layer])
    s = shares.sum(-1)
    z = NORMALISATIONS[normalisation](s)[:, None]
    slope = z.std() / (s.std() + EPSILON)  # every normalisation is affine
    return z.tanh() - (z - slope * shares).tanh()


def strongest_features(subjects: Iterable[Subject], gated: Recipe, count: int) -> list[Feature]:
    """Up to `count` features that suppress most, and then as many that boost most.

    A feature's pull on an image is its greatest effect on a patch plus its least.
    """
    total, images, layers = torch.zeros(()), 0, gated.layers
    for subject in subjects:
        found = (effects(subject, layer, gated.normalisation) for layer in layers)
        pulls = [torch.add(*effect.aminmax(dim=0)) for effect in found]
        total, images = total + torch.stack(pulls).cpu(), images + 1
    pull, width = total.flatten() / images, total.shape[1]
    return [
        Feature(layers[place // width], place % width, float(pull[place]))
        for sign in (-1, 1)
        for place in (sign * pull).topk(min(count, len(pull))).indices.tolist()
        if sign * pull[place] > 0
    ]


def feature_maps(
    subjects: Iterable[tuple[str, Subject]],
    features: Collection[Feature],
    gated: Recipe | None = None,
) -> dict[Feature, dict[str, Map]]:
    """Each feature's activations on each image or, given a gate, its effects along its pull."""
    found: dict[Feature, dict[str, Map]] = {feature: {} for feature in features}
    for name, subject in subjects:
        for layer in {feature.layer for feature in features}:
            x, _ = subject.backward().states[layer]
            sae = subject.saes[layer]
            values = effects(subject, layer, gated.normalisation) if gated else sae.encode(x)
            for feature in (f for f in features if f.layer == layer):
                sign = -1 if gated and feature.pull < 0 else 1
                found[feature][name] = (sign * values[:, feature.unit]).cpu()
    return found


def peaks(maps: dict[str, Map], images: int = 4, patches: int = 3) -> dict[str, list[int]]:
    """The images with the highest values, each with its highest patches that are above zero."""
    names = sorted(maps, key=lambda name: -float(maps[name].max()))[:images]
    best = {n: [p for p in maps[n].topk(patches).indices.tolist() if maps[n][p] > 0] for n in names}
    return {name: places for name, places in best.items() if places}
