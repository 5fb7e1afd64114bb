"""Maps of an image's patches, by TransMM, FullGrad+ and presence, and the features in the gates.

All come from one forward and one backward pass, ordinary or LibraGrad's (Mehri et al., 2025).
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad

from monosem.attribution.gating import (
    EPSILON,
    NORMALISATIONS,
    Scores,
    States,
    attention_maps,
    feature_gradient,
    feature_shares,
    gate,
    relevance,
    rollout,
)
from monosem.attribution.presence import present
from monosem.core.game import log_odds
from monosem.core.progress import progress
from monosem.core.seeds import derive
from monosem.errors import UserError
from monosem.images.classifier import ImageClassifier
from monosem.sae.model import SparseAutoencoder

Map = Float[Tensor, " patches"]
Biased = list[tuple[Tensor, Tensor]]


def _held_norm(norm: nn.Module, given: tuple[Tensor], _: Tensor) -> Tensor:
    assert isinstance(norm, nn.LayerNorm | nn.RMSNorm)
    (x,) = given
    if isinstance(norm, nn.LayerNorm):
        x = x - x.mean(-1, keepdim=True)
    x = x / (x.detach().square().mean(-1, keepdim=True) + (norm.eps or 0)).sqrt()
    return x * norm.weight + norm.bias if isinstance(norm, nn.LayerNorm) else x


def _held_gate(_: nn.Module, given: tuple[Tensor], y: Tensor) -> Tensor:
    (x,) = given
    return x * torch.where(x == 0, 0.5, y / x).detach()


def _cut(_: nn.Module, given: tuple[Tensor], y: Tensor) -> Tensor:
    return y.detach().requires_grad_()  # A still gets a gradient, and passes none on


@contextmanager
def libra(classifier: ImageClassifier) -> Iterator[Biased]:
    """Hold attention weights, norms' denominators and GELU's gate constant in the backward pass.

    The logits stay as they are. The list receives each bias in the blocks, with its layer's output.
    """
    biased: Biased = []
    inside = set(classifier.blocks.modules())
    with ExitStack() as hooks:
        for name, module in classifier.named_modules():
            if name.endswith(("q_proj", "k_proj")):
                hooks.enter_context(module.register_forward_hook(_cut))
                continue
            if name.endswith("activation_fn"):
                hooks.enter_context(module.register_forward_hook(_held_gate))
            if isinstance(module, nn.LayerNorm | nn.RMSNorm):
                hooks.enter_context(module.register_forward_hook(_held_norm))
            if module in inside and getattr(module, "bias", None) is not None:
                keep = module.register_forward_hook(lambda m, _, y: biased.append((m.bias, y)))
                hooks.enter_context(keep)
        yield biased


@dataclass(frozen=True)
class Pass:
    """What the predicted logit's gradient leaves in each block. Token 0 is CLS."""

    target: int
    start: Float[Tensor, " tokens"]  # the rows of R that the head reads
    relevances: list[Float[Tensor, "tokens tokens"]]  # Ā
    states: dict[int, tuple[States, States]]  # x and g at some blocks' outputs, without CLS
    by_input: Float[Tensor, "blocks tokens"]  # gradient × each block's input
    by_bias: Float[Tensor, " tokens"]  # gradient × bias, over all blocks: Libra's pass only


def backward_pass(
    classifier: ImageClassifier,
    pixels: Float[Tensor, "3 size size"],
    layers: Iterable[int],
    balanced: bool = False,
    target: int | None = None,
) -> Pass:
    """The ordinary backward pass or, if `balanced`, LibraGrad's."""
    rules: AbstractContextManager[Biased] = libra(classifier) if balanced else nullcontext([])
    with (
        attention_maps(classifier.encoder) as maps,
        classifier.residual_stream() as states,
        rules as biased,
    ):
        logits = classifier(pixels[None].detach().requires_grad_())[0]
    target = int(logits.argmax()) if target is None else target
    found = iter(torch.autograd.grad(logits[target], [*maps, *states, *(y for _, y in biased)]))
    relevances = [relevance(a, next(found))[0] for a in maps]
    x, g = [s.detach()[0] for s in states], [next(found)[0] for _ in states]
    start = x[0].new_zeros(len(x[0]))
    by_bias = sum((next(found)[0] @ bias for bias, _ in biased), start.clone())
    start[slice(1, None) if classifier.mean_pooled else 0] = 1
    return Pass(
        target,
        start / start.sum(),
        relevances,
        {layer: (x[layer + 1][1:], g[layer + 1][1:]) for layer in layers},
        (torch.stack(x[:-1]) * torch.stack(g[:-1])).sum(-1),
        by_bias,
    )


def _shuffled(sae: SparseAutoencoder, x: States, g: States, seed: int) -> Scores:
    order = torch.randperm(len(sae.decoder), generator=torch.Generator().manual_seed(seed))
    return (g * (sae.encode(x)[..., order] @ sae.decoder) * sae.spread(x)).sum(-1)


# What a gate reads: the paper's score, and its four controls.
SIGNALS: dict[str, Callable[[SparseAutoencoder, States, States, int], Scores]] = {
    "sae": lambda sae, x, g, seed: feature_gradient(sae, x, g),
    "direct": lambda sae, x, g, seed: (g * x).sum(-1),
    "activation": lambda sae, x, g, seed: sae.encode(x).sum(-1),
    "gradient": lambda sae, x, g, seed: g @ sae.decoder.sum(0),
    "shuffled": _shuffled,
}


class Subject:
    """One image before a classifier. Its maps share the passes, and the SAEs' encodings."""

    def __init__(
        self,
        classifier: ImageClassifier,
        pixels: Float[Tensor, "3 size size"],
        saes: Mapping[int, SparseAutoencoder],
        seed: int,
    ) -> None:
        self.classifier, self.pixels, self.saes, self.seed = classifier, pixels, saes, seed
        self._passes: dict[bool, Pass] = {}
        self._signals: dict[tuple[str, int, bool], Scores] = {}

    def backward(self, balanced: bool = False) -> Pass:
        """The ordinary pass or, if `balanced`, LibraGrad's for the same class."""
        if balanced not in self._passes:
            target = self.backward().target if balanced else None
            found = backward_pass(self.classifier, self.pixels, self.saes, balanced, target)
            self._passes[balanced] = found
        return self._passes[balanced]

    def signal(self, name: str, layer: int, balanced: bool) -> Scores:
        """s_t at one block's output."""
        if layer not in self.saes:
            raise UserError(f"Block {layer} has no SAE. Add it to images.gate.layers.")
        if (key := (name, layer, balanced)) not in self._signals:
            x, g = self.backward(balanced).states[layer]
            self._signals[key] = SIGNALS[name](self.saes[layer], x, g, derive(self.seed, name))
        return self._signals[key]


def each_subject(
    classifier: ImageClassifier,
    images: pd.DataFrame,
    saes: Mapping[int, SparseAutoencoder],
    seed: int,
) -> Iterator[tuple[str, Subject]]:
    """Each image with its name, alone and with its own seed."""
    for name in progress(images.index, "images"):
        pixels = classifier.pixels([images.path[name]])[0]
        yield name, Subject(classifier, pixels, saes, derive(seed, "subject", name))


@dataclass(frozen=True)
class Recipe:
    """How a map is made. The defaults give TransMM.

    `libra` is TransMM on LibraGrad's pass, the gates' gradients too. On `fullgrad`, the map is
    multiplied by the geometric mean of the ordinary gates.
    """

    backbone: Literal["transmm", "libra", "fullgrad"] = "transmm"
    layers: tuple[int, ...] = ()
    base: float = 1.0  # α
    normalisation: str = "median_mad"
    signal: str = "sae"
    second_base: float = 1.0  # β, of a further gate on the finished map, which reads FullGrad+
    biases: bool = False  # whether FullGrad+ counts gradient × bias

    def __call__(self, subject: Subject) -> Map:
        balanced = self.backbone == "libra"
        signals = {layer: subject.signal(self.signal, layer, balanced) for layer in self.layers}
        gates = {layer: gate(s, self.base, self.normalisation) for layer, s in signals.items()}
        if self.backbone == "fullgrad":
            scores = self._fullgrad(subject)
            for w in gates.values():
                scores = scores * w ** (1 / len(gates))
        else:
            found = subject.backward(balanced)
            beside_cls = {layer: pad(w, (1, 0), value=1.0) for layer, w in gates.items()}
            scores = rollout(found.start, found.relevances, beside_cls)[1:]
        if self.second_base != 1:
            scores = scores * gate(self._fullgrad(subject), self.second_base, self.normalisation)
        return scores.cpu()

    def _fullgrad(self, subject: Subject) -> Map:
        found = subject.backward(balanced=True)
        return (found.by_input.sum(0) + self.biases * found.by_bias)[1:]


def presence_map(subject: Subject) -> Map:
    """∂f/∂m at m = 1, where attention and pooling read each patch m times as much."""
    m = subject.pixels.new_ones(1, subject.classifier.side**2).requires_grad_()
    with present(pad(m, (1, 0), value=1.0)):
        logits = subject.classifier(subject.pixels[None], m)[0]
    (slope,) = torch.autograd.grad(log_odds(logits, subject.backward().target), m)
    return slope[0].cpu()


def random_map(subject: Subject) -> Map:
    """The control that knows nothing."""
    draws = torch.Generator().manual_seed(derive(subject.seed, "random"))
    return torch.randn(subject.classifier.side**2, generator=draws)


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
