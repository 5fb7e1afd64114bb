"""How an encoder's modules are run: some of its blocks alone, and its products at full speed.

The encoder still runs its own loop, and so makes its own masks and positions. The blocks on the
other side of a cut hand their input on. Calls are counted, since ALBERT calls one block again and
again.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear
from transformers import PreTrainedModel

M = TypeVar("M", bound=nn.Module)


def stand_in(model: M) -> M:
    """A copy that shares the weights, for probing: a short input changes a BigBird for good."""
    return copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})


def blocks(encoder: nn.Module) -> nn.ModuleList:
    """The encoder's transformer blocks."""
    return next(module for module in encoder.modules() if isinstance(module, nn.ModuleList))


def returns_tuples(encoder: PreTrainedModel) -> bool:
    """Whether a block returns its attention beside its states."""
    encoder, outputs = stand_in(encoder), list[Any]()
    with blocks(encoder)[0].register_forward_hook(lambda _, given, found: outputs.append(found)):
        encoder(input_ids=torch.zeros(1, 2, dtype=torch.long, device=encoder.device))
    return isinstance(outputs[0], tuple)


@contextmanager
def only_blocks(
    encoder: nn.Module, kept: range, tuples: bool, before: Callable[[int, Tensor], Tensor]
) -> Iterator[None]:
    """Run the blocks with these numbers alone. `before` sees, and may replace, each one's input."""
    calls = count()

    def call(forward: Callable[..., Any], h: Tensor, *arguments: Any, **options: Any) -> Any:
        number = next(calls)
        h = before(number, h)
        if number in kept:
            return forward(h, *arguments, **options)
        return (h, None) if tuples else h

    for block in blocks(encoder):
        block.forward = partial(call, block.forward)
    try:
        yield
    finally:
        for block in blocks(encoder):
            del block.forward


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x Wᵀ + b, computed as a 1 × 1 convolution on a CPU.

    torch sends `linear` to MKL and convolutions to oneDNN, and only oneDNN uses the widest vector
    instructions on every maker's processors. In bfloat16, `linear` goes to oneDNN itself.
    """
    if x.device.type != "cpu" or torch.is_autocast_enabled("cpu") or not x.numel():
        return linear(x, weight, bias)
    image = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    # Dilating a 1 × 1 kernel changes nothing, but without it one thread would not get oneDNN.
    y = conv2d(image, weight[:, :, None, None], bias, dilation=2)
    return y.permute(0, 2, 3, 1).reshape(*x.shape[:-1], len(weight))


class ConvolvedLinear(nn.Linear):
    """`nn.Linear`, by `product`."""

    def forward(self, x: Tensor) -> Tensor:
        return product(x, self.weight, self.bias)


def convolve_linears(model: nn.Module) -> None:
    """Switch a model's linear layers over, in place. Their weights and names stay."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = ConvolvedLinear
