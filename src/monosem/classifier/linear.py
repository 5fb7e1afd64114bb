"""Faster float32 matrix products on a CPU."""

from torch import Tensor, nn
from torch.nn.functional import conv2d


class ConvolvedLinear(nn.Linear):
    """The same product as `nn.Linear`, computed as a 1 × 1 convolution on a CPU.

    torch sends `linear` to MKL and convolutions to oneDNN, and only oneDNN uses the widest vector
    instructions on every maker's processors. benchmarks/linear.py measures the gain.
    """

    def forward(self, x: Tensor) -> Tensor:
        if x.device.type != "cpu":
            return super().forward(x)
        image = x.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        y = conv2d(image, self.weight[:, :, None, None], self.bias)
        return y.permute(0, 2, 3, 1).reshape(*x.shape[:-1], self.out_features)


def convolve_linears(model: nn.Module) -> None:
    """Switch a model's linear layers over, in place. Their weights and names stay."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = ConvolvedLinear
