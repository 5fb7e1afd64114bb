"""The image classifier: a ViT or CLIP vision encoder, and a head."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from PIL import Image, ImageOps
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedModel

from monosem.core.devices import best_device, convolve_linears, tokens_per_pass
from monosem.core.storage import load_tensors, save_tensors
from monosem.images.files import FULL_RANGE, read_image

Pixels = Float[Tensor, "n 3 size size"]  # from 0 to 1


@dataclass(frozen=True)
class Framing:
    """How a picture becomes an encoder's input."""

    size: int
    mean: Sequence[float]
    std: Sequence[float]
    crop: bool  # whether the centre is cut out, or the whole picture is squeezed
    resample: int
    window: Sequence[float] = FULL_RANGE  # black and white, in files of more than 8 bits


class ImageClassifier(nn.Module):
    """An encoder and a head. With a `joint` width, the head is CLIP's cosine with each class."""

    def __init__(
        self,
        encoder: PreTrainedModel,
        classes: Sequence[str],
        framing: Framing,
        joint: int | None = None,
        mean_pooled: bool = False,
    ) -> None:
        super().__init__()
        if hasattr(encoder, "pooler"):
            encoder.pooler = None
        convolve_linears(encoder)
        self.encoder, self.classes, self.framing = encoder, list(classes), framing
        self.joint, self.mean_pooled, width = joint, mean_pooled, encoder.config.hidden_size
        cosine = (
            [nn.Linear(width, joint, bias=False), nn.RMSNorm(joint, 1e-12, False)] if joint else []
        )
        self.head = nn.Sequential(*cosine, nn.Linear(joint or width, len(classes), bias=not joint))
        self.eval().requires_grad_(False)

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return self.encoder.device

    @property
    def blocks(self) -> nn.ModuleList:
        """The transformer blocks, counted from 0."""
        return next(m for m in self.encoder.modules() if isinstance(m, nn.ModuleList))

    @property
    def side(self) -> int:
        """Patches along each edge of an image."""
        return self.framing.size // self.encoder.config.patch_size

    @property
    def per_pass(self) -> int:
        """How many images go through the encoder at once."""
        return max(1, tokens_per_pass(self.device) // (self.side**2 + 1))

    def pixels(self, paths: Iterable[Path]) -> Pixels:
        """Image files, at the encoder's size."""
        size, how = (self.framing.size,) * 2, Image.Resampling(self.framing.resample)
        resize = ImageOps.fit if self.framing.crop else Image.Image.resize
        images = (read_image(path, self.framing.window) for path in paths)
        stack = np.stack([np.asarray(resize(image, size, how)) for image in images])
        return torch.from_numpy(stack).permute(0, 3, 1, 2).to(self.device, self.encoder.dtype) / 255

    def batches(self, paths: Iterable[Path]) -> Iterator[Pixels]:
        """Any number of files, a pass at a time."""
        paths, step = list(paths), self.per_pass
        return (self.pixels(paths[i : i + step]) for i in range(0, len(paths), step))

    def forward(
        self, pixels: Pixels, m: Float[Tensor, "n patches"] | None = None
    ) -> Float[Tensor, "n classes"]:
        """The logits. `m` weighs the patches in a mean. The head's precision is never lowered."""
        mean, std = pixels.new_tensor([self.framing.mean, self.framing.std])[..., None, None]
        out = self.encoder(pixel_values=(pixels - mean) / std, interpolate_pos_encoding=True)
        if self.mean_pooled:
            h = out.last_hidden_state[:, 1:]
            pooled = (h if m is None else h * (m / m.mean(1, keepdim=True))[..., None]).mean(1)
        else:  # CLIP's last norm is in its pooler, and ViT's is not
            pooled = out.last_hidden_state[:, 0] if out.pooler_output is None else out.pooler_output
        with torch.autocast(pixels.device.type, enabled=False):
            return self.head(pooled.to(pixels.dtype))

    @torch.no_grad()
    def logits(self, paths: Iterable[Path]) -> Float[Tensor, "images classes"]:
        """The logits of any number of files, on the CPU."""
        return torch.cat([self(batch).cpu() for batch in self.batches(paths)])

    @contextmanager
    def residual_stream(self) -> Iterator[list[Tensor]]:
        """A list that receives the first block's input, and then each block's output."""
        states: list[Tensor] = []
        with ExitStack() as hooks:
            first = self.blocks[0].register_forward_pre_hook(lambda _, x: states.append(x[0]))
            hooks.enter_context(first)
            for block in self.blocks:
                hooks.enter_context(block.register_forward_hook(lambda _, x, y: states.append(y)))
            yield states

    def save(self, path: Path) -> None:
        """Weights, configuration and classes in one file."""
        config = json.loads(self.encoder.config.to_json_string())
        own = {"classes": self.classes, "joint": self.joint, "mean_pooled": self.mean_pooled}
        save_tensors(path, self.state_dict(), config=config, framing=asdict(self.framing), **own)

    @classmethod
    def load(cls, path: Path) -> "ImageClassifier":
        """A saved classifier, on the best device."""
        weights, about = load_tensors(path)
        encoder = AutoModel.from_config(AutoConfig.for_model(**about.pop("config")))
        classifier = cls(encoder, framing=Framing(**about.pop("framing")), **about)
        classifier.load_state_dict(weights)
        return classifier.to(best_device())
