"""Where tensors live, and the precision, batch size and products that are fast there."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear


def best_device() -> torch.device:
    """CUDA, MPS or the CPU, whichever this machine has."""
    # By default cuDNN rounds to TF32, which is as large as the changes that RIS and ROS measure.
    torch.backends.cudnn.allow_tf32 = False
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware computes in it. Attributions and stability never use it."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def tokens_per_pass(device: torch.device) -> int:
    """A CPU is fastest while activations fit its cache; a GPU needs more to be kept busy."""
    return 16_384 if device.type == "cuda" else 2_048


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
