"""Sparse autoencoders, which differ in how features fire and in what keeps them sparse."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import normalize

from monosem.core.devices import best_device, product
from monosem.core.storage import load_tensors, save_tensors
from monosem.sae.sparse import Pattern, largest

CELLS = 2**27  # the most tokens × features held at once, in training and in statistics

Features = Float[Tensor, "... features"]
Hidden = Float[Tensor, "... width"]
Dead = Int[Tensor, " dead"]  # the features that have stopped firing
Weight = Tensor | float  # of the penalty
WithPenalty = tuple[Features, Tensor]


class Losses(NamedTuple):
    """What an SAE makes of one batch."""

    loss: Tensor
    mse: Tensor
    firings: Float[Tensor, " features"]  # on how many tokens each feature fired


class SparseAutoencoder(nn.Module, ABC):
    """Eq. 34: h ≈ W a + b, on inputs centred and scaled to unit variance a unit."""

    centre: Tensor
    scale: Tensor

    def __init__(self, width: int, features: int, k: int) -> None:
        super().__init__()
        self.k = min(k, features)
        directions = normalize(torch.randn(features, width), dim=1)
        self.decoder = nn.Parameter(directions)  # Wᵀ: a unit-norm row for each feature
        self.encoder = nn.Parameter(directions * min(1, width / (8 * self.k)))
        self.encoder_bias = nn.Parameter(torch.zeros(features))
        self.decoder_bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(()))

    @abstractmethod
    def fire(self, pre: Features) -> Features:
        """Feature activations from pre-activations."""

    @abstractmethod
    def losses(self, x: Hidden, dead: Dead, weight: Weight) -> Losses:
        """What training minimises on standardised tokens, with this weight on sparsity."""

    @property
    def variant(self) -> str:
        """The name of this kind of SAE."""
        return next(name for name, kind in _KINDS.items() if type(self) is kind)

    def chunks(self, h: Float[Tensor, "tokens width"]) -> tuple[Tensor, ...]:
        """The tokens, in parts whose features fit the memory budget."""
        return h.split(max(1, CELLS // len(self.decoder)))

    def spread(self, h: Hidden) -> Tensor:
        """How long one of the dictionary's units is, in the units of h."""
        return self.scale

    def standardise(self, h: Hidden) -> Hidden:
        """The input as the dictionary sees it."""
        return (h - self.centre) / self.scale

    def preactivate(self, x: Hidden) -> Features:
        """The encoder's linear part."""
        return product(x - self.decoder_bias, self.encoder, self.encoder_bias)

    def error(self, a: Features, x: Hidden) -> Hidden:
        """What the features leave unexplained of a standardised input."""
        return x - self.decoder_bias - a @ self.decoder

    def encode(self, h: Hidden) -> Features:
        """a."""
        return self.fire(self.preactivate(self.standardise(h)))

    def decode(self, a: Features) -> Hidden:
        """ĥ, in the units of h."""
        return (a @ self.decoder + self.decoder_bias) * self.scale + self.centre

    def save(self, path: Path) -> None:
        """The weights, with the input's centre and scale."""
        save_tensors(path, self.state_dict(), variant=self.variant, k=self.k)

    @staticmethod
    def load(path: Path) -> "SparseAutoencoder":
        """A saved SAE, on the best device."""
        weights, about = load_tensors(path)
        features, width = weights["decoder"].shape
        sae = _KINDS[about["variant"]](width, features, about["k"])
        sae.load_state_dict(weights)
        return sae.requires_grad_(False).to(best_device())


class TopK(SparseAutoencoder):
    """Eq. 35: the k largest pre-activations fire."""

    def fire(self, pre: Features) -> Features:
        places = largest(pre, self.k)
        return torch.zeros_like(pre).scatter_(-1, places, pre.gather(-1, places).relu())

    def losses(self, x: Hidden, dead: Dead, weight: Weight) -> Losses:
        """The 2k largest dead features learn to explain the error (Gao et al., 2024).

        That brings them back. Only choosing the features is dense: the rest touches those chosen.
        """
        with torch.no_grad():
            pre = self.preactivate(x)
            blocks = [largest(pre, self.k)]
            if len(dead):
                among_dead = pre.gather(1, dead.expand(len(x), -1))
                blocks.append(dead[largest(among_dead, min(2 * self.k, len(dead)))])
            known = torch.cat([pre.gather(1, block).flatten() for block in blocks]).to(x.dtype)
        pattern, centred = Pattern(blocks, len(self.decoder)), x - self.decoder_bias
        inputs = centred.repeat(len(blocks), 1)
        a = pattern.encode(known, inputs, self.encoder, self.encoder_bias).relu()
        explained, *revived = pattern.decode(a, self.decoder).split(len(x))
        error, fired = centred - explained, a.detach().sign()
        fired[blocks[0].numel() :] = 0
        mse = error.square().mean()
        auxiliary = sum((part - error.detach()).square().mean() for part in revived)
        return Losses(mse + auxiliary / 32, mse, pattern.per_feature(fired))


class Penalised(SparseAutoencoder):
    """Any number of features may fire, and a penalty keeps them few."""

    @abstractmethod
    def penalised(self, pre: Features, x: Hidden, dead: Dead, weight: Weight) -> WithPenalty:
        """The features, and what training adds to the mean squared error."""

    def losses(self, x: Hidden, dead: Dead, weight: Weight) -> Losses:
        pre = self.preactivate(x)
        a, penalty = self.penalised(pre, x, dead, weight)
        mse = self.error(a, x).square().mean()
        return Losses(mse + penalty, mse, a.detach().sign().sum(0, dtype=x.dtype))


class Standard(Penalised):
    """ReLU features under an L1 penalty."""

    def fire(self, pre: Features) -> Features:
        return pre.relu()

    def penalised(self, pre: Features, x: Hidden, dead: Dead, weight: Weight) -> WithPenalty:
        a = self.fire(pre)
        return a, weight * a.sum(-1).mean() / x.shape[-1]


class JumpReLU(Penalised):
    """Eq. 36: a feature fires at full strength above its threshold, under an L0 penalty."""

    def __init__(self, width: int, features: int, k: int) -> None:
        super().__init__(width, features, k)
        self.log_threshold = nn.Parameter(torch.full((features,), 0.0))

    def _step(self, pre: Features) -> Features:
        """H(pre − θ). While training, it has the gradient of a sigmoid; otherwise none."""
        margin = pre - self.log_threshold.exp().to(pre.dtype)
        hard = (margin > 0).to(pre.dtype)
        if not self.log_threshold.requires_grad:
            return hard
        soft = (4 * margin).sigmoid()
        return hard + (soft - soft.detach())

    def fire(self, pre: Features) -> Features:
        return pre * self._step(pre)

    def penalised(self, pre: Features, x: Hidden, dead: Dead, weight: Weight) -> WithPenalty:
        step = self._step(pre)
        return pre * step, weight * step.sum(-1).mean() / x.shape[-1]


class Gated(Penalised):
    """Eq. 37: a gate says whether a feature fires, and a rescaled copy of it how strongly."""

    def __init__(self, width: int, features: int, k: int) -> None:
        super().__init__(width, features, k)
        self.log_gain = nn.Parameter(torch.zeros(features))
        self.magnitude_bias = nn.Parameter(torch.zeros(features))

    def fire(self, pre: Features) -> Features:
        gain = self.log_gain.exp()
        shift = self.magnitude_bias - gain * self.encoder_bias
        return torch.addcmul(shift.to(pre.dtype), pre, gain.to(pre.dtype)).relu() * (pre > 0)

    def penalised(self, pre: Features, x: Hidden, dead: Dead, weight: Weight) -> WithPenalty:
        """The step has no gradient, so the gate learns by reconstructing x itself, under L1."""
        gate = pre.relu()
        sparsity = weight * gate.sum(-1).mean() / x.shape[-1]
        return self.fire(pre), sparsity + self.error(gate, x).square().mean()


class LayerNormed(Standard):
    """The gating paper's section C: ReLU features of tokens that are each layer-normed.

    A token's mean and spread are not stored, so `decode` gives the layer-normed token.
    """

    def __init__(self, width: int, features: int, k: int = 1) -> None:
        super().__init__(width, features, k)
        self.encoder = nn.Parameter(self.decoder.detach().clone())

    def spread(self, h: Hidden) -> Tensor:
        return (h.var(-1, correction=0, keepdim=True) + 1e-5).sqrt()

    def standardise(self, h: Hidden) -> Hidden:
        return nn.functional.layer_norm(h, h.shape[-1:], eps=1e-5)

    def penalised(self, pre: Features, x: Hidden, dead: Dead, weight: Weight) -> WithPenalty:
        """λ‖a‖₁, and ghost gradients (Jermyn and Templeton, 2024).

        Dead features fire as exp(pre), are scaled to half the error's length, and learn to explain
        it. That loss is scaled to the size of the main one.
        """
        a = self.fire(pre)
        sparsity = weight * a.sum(-1).mean()
        if not len(dead):
            return a, sparsity
        error = self.error(a.detach(), x).detach()
        ghost = pre[:, dead].clamp(max=20).exp() @ self.decoder[dead]
        lengths = error.norm(dim=-1) / (2 * ghost.detach().norm(dim=-1) + 1e-6)
        loss = (ghost * lengths[:, None] - error).square().mean()
        return a, sparsity + loss * error.square().mean() / (loss.detach() + 1e-12)


VARIANTS: dict[str, type[SparseAutoencoder]] = {
    "topk": TopK,
    "standard": Standard,
    "jumprelu": JumpReLU,
    "gated": Gated,
}
_KINDS = VARIANTS | {"layer_normed": LayerNormed}
