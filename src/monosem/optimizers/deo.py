"""DEO, the diffusion explanation optimizer."""

import torch
from diffusers import DDIMScheduler
from jaxtyping import Bool, Float
from torch import Tensor, nn

from monosem.attribution.explanations import Scores
from monosem.optimizers.settings import OptimizerSettings
from monosem.optimizers.unet import UNet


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
