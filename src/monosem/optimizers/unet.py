"""A one-dimensional U-Net over tokens, which padding does not reach."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn
from torch.nn import functional

FREQUENCIES = 8  # of the cosines that encode the time


class Block(nn.Module):
    """A residual convolution, scaled and shifted by the time.

    It has no GroupNorm, whose statistics over tokens would depend on the padding.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(width, width, 3, padding=1)
        self.time, self.mix = nn.Linear(FREQUENCIES, 2 * width), nn.Conv1d(width, width, 1)

    def forward(self, x: Tensor, time: Tensor, mask: Tensor) -> Tensor:
        """Zero on padding, so that a record's end looks the same whatever follows it."""
        scale, shift = self.time(time)[..., None].chunk(2, 1)
        hidden = functional.silu(self.convolution(x * mask) * (1 + scale) + shift)
        return (x + self.mix(hidden)) * mask


class UNet(nn.Module):
    """Halves the length `levels` times and doubles it again, with a skip at each level."""

    def __init__(self, channels: int, width: int, levels: int) -> None:
        super().__init__()
        self.project_in, self.project_out = nn.Linear(channels, width), nn.Linear(width, 1)
        self.down = nn.ModuleList(Block(width) for _ in range(levels))
        self.middle = Block(width)
        self.up = nn.ModuleList(Block(width) for _ in range(levels))
        with torch.no_grad():
            self.project_out.weight.mul_(0.1)

    def forward(
        self,
        inputs: Float[Tensor, "n tokens channels"],
        time: Float[Tensor, " n"],
        content: Bool[Tensor, "n tokens"],
    ) -> Float[Tensor, "n tokens"]:
        """One score a token, at a time between 0 and 1."""
        tokens = content.shape[1]
        extra = (0, -tokens % 2 ** len(self.down))
        x = functional.pad(self.project_in(inputs).mT, extra)
        mask = functional.pad(content[:, None].to(x.dtype), extra)
        time = torch.cos(torch.pi * time[:, None] * torch.arange(FREQUENCIES, device=x.device))
        skips = []
        for block in self.down:
            x = block(x, time, mask)
            skips.append((x, mask))
            # Padding is at the end, so a pair has content if its first token has.
            x, mask = (x[..., ::2] + x[..., 1::2]) / 2, mask[..., ::2]
        x = self.middle(x, time, mask)
        for block, (skip, mask) in zip(self.up, reversed(skips), strict=True):
            x = block(skip + x.repeat_interleave(2, -1), time, mask)
        return self.project_out(x.mT)[:, :tokens, 0] * content
