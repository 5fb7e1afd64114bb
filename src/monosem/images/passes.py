"""One forward and one backward pass over an image, ordinary or LibraGrad's (Mehri et al., 2025)."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from monosem.attribution.gating import States, attention_maps, relevance
from monosem.images.classifier import ImageClassifier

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
