"""SAEs on the patch tokens of an image classifier's blocks, trained from a stream."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor
from transformers import get_cosine_schedule_with_warmup

from monosem.core.devices import mixed_precision
from monosem.core.training import ShuffledBatches, resumable
from monosem.errors import UserError
from monosem.images.classifier import ImageClassifier, Pixels
from monosem.sae.model import LayerNormed, SparseAutoencoder
from monosem.sae.train import Trainer
from monosem.settings import PatchSAESettings

ByLayer = dict[int, Float[Tensor, "tokens width"]]


class Plan(NamedTuple):
    """One SAE: the block whose output it reads, and how it is trained."""

    layer: int
    l1: float
    learning_rate: float


@torch.no_grad()
def patch_tokens(classifier: ImageClassifier, pixels: Pixels, layers: Collection[int]) -> ByLayer:
    """Each block's output, image by image, without the CLS token."""
    with classifier.residual_stream() as states:
        classifier(pixels)
    return {layer: states[layer + 1][:, 1:].flatten(0, 1).to(pixels.dtype) for layer in layers}


def token_stream(
    classifier: ImageClassifier,
    paths: Sequence[Path],
    layers: Collection[int],
    settings: PatchSAESettings,
    seed: int,
    skip: int = 0,
) -> Iterator[ByLayer]:
    """Endless batches of shuffled tokens. Only `buffer` images' tokens are held at a time.

    The first `skip` batches are left out, and their images are not encoded.
    """
    draws = torch.Generator().manual_seed(seed)
    held: ByLayer = {}
    images: list[Path] = []
    for rows in ShuffledBatches(len(paths), settings.buffer, seed):
        if not images or len(rows) < len(paths):
            images, held = [paths[row] for row in rows.tolist()], {}
        order = torch.randperm(len(rows) * classifier.side**2, generator=draws)
        every = order.tensor_split(-(-len(order) // settings.batch_size))
        batches, skip = every[skip:], max(0, skip - len(every))
        if batches and not held:
            with mixed_precision(classifier.device):
                parts = [patch_tokens(classifier, p, layers) for p in classifier.batches(images)]
            held = {layer: torch.cat([part.pop(layer) for part in parts]) for layer in layers}
        for batch in batches:
            batch = batch.to(classifier.device, non_blocking=classifier.device.type == "cuda")
            yield {layer: tokens[batch] for layer, tokens in held.items()}


def train_patch_saes(
    classifier: ImageClassifier,
    paths: Iterable[Path],
    plans: Sequence[Plan],
    settings: PatchSAESettings,
    seed: int,
    checkpoint: Path | None = None,
) -> dict[Plan, SparseAutoencoder]:
    """An SAE for each plan. They learn side by side, so that each image is encoded once a pass."""
    if not plans:
        return {}
    if (deepest := max(plan.layer for plan in plans)) >= len(classifier.blocks):
        raise UserError(
            f"This model's blocks are 0 to {len(classifier.blocks) - 1}, and {deepest} is not one. "
            "Change images.gate.layers and images.gate.paper_layers."
        )
    layers = {plan.layer for plan in plans}
    tokens = partial(token_stream, classifier, list(paths), layers, settings, seed)
    stream, taken = tokens(), 1
    schedule = partial(
        get_cosine_schedule_with_warmup,
        num_warmup_steps=settings.warm_up,
        num_training_steps=settings.steps,
    )
    first, trainers, patience = next(stream), {}, settings.dead_after * settings.batch_size
    for plan in plans:
        torch.manual_seed(seed)
        h = first[plan.layer]
        sae = LayerNormed(h.shape[1], h.shape[1] * settings.expansion).to(h)
        sae.decoder_bias.data = sae.standardise(h).mean(0)
        trainers[plan] = Trainer(sae, plan.learning_rate, schedule, patience)
    for step in resumable(settings.steps, "patch SAEs", checkpoint, *trainers.values()):
        if step > taken:
            stream = tokens(skip=step)
        batch, taken = next(stream), step + 1
        for plan, trainer in trainers.items():
            trainer.step(batch[plan.layer], plan.l1)
    return {plan: trainer.sae.requires_grad_(False) for plan, trainer in trainers.items()}


@torch.no_grad()
def patch_quality(
    classifier: ImageClassifier, paths: Iterable[Path], saes: dict[Plan, SparseAutoencoder]
) -> pd.DataFrame:
    """Explained variance of the layer-normed tokens, L0 and dead share: a row for each SAE."""
    tokens, sums = 0, {plan: [torch.zeros(()).double()] * 4 for plan in saes}
    for pixels in classifier.batches(paths):
        found = patch_tokens(classifier, pixels, {plan.layer for plan in saes})
        tokens += len(pixels) * classifier.side**2
        for plan, sae in saes.items():
            for h in sae.chunks(found[plan.layer]):
                x, a = sae.standardise(h), sae.encode(h)
                new = sae.error(a, x).square().sum(), x.square().sum(), x.sum(0), a.sign().sum(0)
                sums[plan] = [s + n.cpu().double() for s, n in zip(sums[plan], new, strict=True)]
    rows = [
        plan._asdict()
        | {
            "explained_variance": float(1 - error / (squares - total.square().sum() / tokens)),
            "l0": float(firings.sum() / tokens),
            "dead_share": float((firings == 0).double().mean()),
        }
        for plan, (error, squares, total, firings) in sums.items()
    ]
    return pd.DataFrame(rows)
