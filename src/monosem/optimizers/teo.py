"""TEO, the transformer explanation optimizer."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from monosem.attribution.explanations import Scores
from monosem.optimizers.settings import OptimizerSettings


class TEO(nn.Module):
    """Eq. 25–31: an encoder–decoder from the methods and their average to one score a token."""

    def __init__(self, channels: int, tokens: int, settings: OptimizerSettings) -> None:
        super().__init__()
        width = settings.width
        block = {"dropout": 0.0, "batch_first": True, "norm_first": True}
        sizes = (width, settings.heads, 2 * width)
        self.project_in, self.project_out = nn.Linear(channels, width), nn.Linear(width, 1)
        self.positions = nn.Parameter(torch.randn(tokens, width))
        self.encoder = nn.ModuleList(
            nn.TransformerEncoderLayer(*sizes, **block)  # type: ignore[arg-type]
            for _ in range(settings.layers)
        )
        decoder = [
            nn.TransformerDecoderLayer(*sizes, **block)  # type: ignore[arg-type]
            for _ in range(settings.layers)
        ]
        self.decoder = nn.ModuleList(decoder)
        # The decoder sees the scores only through cross-attention. With queries and keys that
        # start alike, each token attends to itself at first, and short training is enough.
        with torch.no_grad():
            for layer in decoder:
                layer.multihead_attn.in_proj_weight[: 2 * width] = 2 * torch.eye(width).repeat(2, 1)
            self.project_in.weight.normal_(0, 0.5)
            self.project_out.weight.mul_(0.1)

    def forward(
        self,
        channels: Float[Tensor, "patients points tokens channels"],
        content: Bool[Tensor, "patients tokens"],
    ) -> Scores:
        """The decoder's input is zero, in training as in use, which leaves it the positions."""
        patients, points, tokens, _ = channels.shape
        positions, padding = self.positions[:tokens], ~content.repeat_interleave(points, 0)
        memory = self.project_in(channels.flatten(0, 1)) + positions
        for layer in self.encoder:
            memory = layer(memory, src_key_padding_mask=padding)
        y = positions.expand_as(memory)
        for layer in self.decoder:
            y = layer(y, memory, tgt_key_padding_mask=padding, memory_key_padding_mask=padding)
        return self.project_out(y).view(patients, points, tokens) * content[:, None]
