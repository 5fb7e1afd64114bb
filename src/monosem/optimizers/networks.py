"""The paper's two optimizers: TEO, a transformer, and DEO, a diffusion model around a U-Net."""

import torch
from diffusers import DDIMScheduler
from jaxtyping import Bool, Float
from torch import Tensor, nn
from torch.nn import functional

from monosem.attribution.explanations import Scores
from monosem.settings import OptimizerSettings

FREQUENCIES = 8  # of the cosines that encode the time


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


class DEO(nn.Module):
    """Eq. 11–24: a U-Net that reads the methods, and recovers their average from noise."""

    def __init__(self, channels: int, tokens: int, settings: OptimizerSettings) -> None:
        super().__init__()
        self.diffusion = settings.diffusion
        self.unet = UNet(channels, settings.width, self.diffusion.levels)
        self.scheduler = DDIMScheduler(
            num_train_timesteps=self.diffusion.timesteps,
            beta_schedule="squaredcos_cap_v2",  # ends in pure noise, for any number of timesteps
            prediction_type="sample",
            timestep_spacing="trailing",
            clip_sample=False,
        )
        self.scheduler.set_timesteps(self.diffusion.sampling_steps)
        # Every patient and neighbour starts from this draw, or RIS would measure the sampler.
        self.start = nn.Buffer(torch.randn(tokens))

    def forward(
        self,
        channels: Float[Tensor, "patients points tokens channels"],
        content: Bool[Tensor, "patients tokens"],
    ) -> Scores:
        """In training, φ₀ estimated from a noised average. In use, a DDIM sample."""
        methods, average = channels[..., :-1], channels[..., -1]
        if self.training:
            # A patient's neighbours share the timestep and the noise, for the same reason.
            t = torch.randint(self.diffusion.timesteps, (len(average),), device=average.device)
            noise = torch.randn_like(average[:, :1])
            return self.denoised(self.scheduler.add_noise(average, noise, t), t, methods, content)
        phi = self.start[: average.shape[-1]].expand_as(average)
        for step in self.scheduler.timesteps.tolist():
            t = torch.full((len(phi),), step, device=phi.device)
            phi = self.scheduler.step(
                self.denoised(phi, t, methods, content), step, phi
            ).prev_sample
        return phi * content[:, None]

    def denoised(self, noisy: Scores, t: Tensor, methods: Tensor, content: Tensor) -> Scores:
        """The U-Net's estimate of φ₀, from φ_t and the methods."""
        points = noisy.shape[1]
        inputs = torch.cat([methods, noisy[..., None]], -1).flatten(0, 1)
        time = t.repeat_interleave(points) / self.diffusion.timesteps
        return self.unet(inputs, time, content.repeat_interleave(points, 0)).view_as(noisy)
