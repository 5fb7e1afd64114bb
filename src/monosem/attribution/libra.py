"""LibraGrad's backward pass (Mehri et al., 2025), under which a transformer is affine."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from monosem.classifier.vision import ImageClassifier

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
