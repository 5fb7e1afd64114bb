"""Faster float32 matrix products on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear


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
