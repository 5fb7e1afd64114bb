"""A TopK training step in monosem, SAELens and sparsify, and how they are timed.

All get the same standardised batches, k, Adam and warm-up, and an auxiliary loss on features that
have been silent for `DEAD_AFTER` tokens. That loss takes the 2k largest dead features in monosem,
and half the width in the peers. Each peer is timed in each of its modes, and the fastest counts.
Nobody uses `torch.compile`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from benchmarks.harness import timed

K, DEAD_AFTER = 32, 20_000
PHASES = {"none dead": 0.0, "a tenth dead": 0.1}


class Size(NamedTuple):
    """The dictionary and its training."""

    width: int
    expansion: int
    tokens: int  # a step
    steps: int


class Learner(NamedTuple):
    """One side's SAE in training."""

    step: Callable[[Tensor], object]
    reconstruct: Callable[[Tensor], Tensor]
    silence: Callable[[], Tensor]  # its own count of how long each feature has not fired
    patience: float  # beyond which that count means dead


def activations(width: int, tokens: int) -> Tensor:
    """Standardised sums of 16 planted directions, whose frequencies and axes follow power laws."""
    draws, ranks = torch.Generator().manual_seed(0), torch.arange(1.0, 8 * width + 1)
    directions = torch.randn(len(ranks), width, generator=draws) / ranks[:width].sqrt()
    chosen = torch.multinomial(1 / ranks, 16 * tokens, True, generator=draws).view(-1, 16)
    strengths = 0.5 + torch.rand(chosen.shape, generator=draws)
    h = embedding_bag(chosen, directions, mode="sum", per_sample_weights=strengths)
    return h.sub_(h.mean(0)).div_(h.var(0).mean().sqrt())


def monosem(size: Size, rate: float) -> Learner:
    """The book's trainer. It uses bfloat16 where the processor has it."""
    from monosem.core.training import trapezoid
    from monosem.sae.model import TopK
    from monosem.sae.train import Trainer

    sae = TopK(size.width, size.width * size.expansion, K)
    schedule = partial(trapezoid, steps=size.steps, rise=1 / 6, fall=1 / 5)
    trainer = Trainer(sae, rate, schedule, DEAD_AFTER)
    step, silence = partial(trainer.step, weight=0.0), lambda: trainer.silent_for
    return Learner(step, lambda x: sae.decode(sae.encode(x)), silence, DEAD_AFTER)


def saelens(size: Size, rate: float, autocast: bool = False, sparse: bool = False) -> Learner:
    """`SAETrainer.step`. Its docs advise sparse activations only without autocast."""
    from sae_lens import TopKTrainingSAE, TopKTrainingSAEConfig
    from sae_lens.config import SAETrainerConfig
    from sae_lens.training.sae_trainer import SAETrainer

    shape = size.width, size.width * size.expansion
    sae = TopKTrainingSAE(TopKTrainingSAEConfig(*shape, k=K, use_sparse_activations=sparse))
    config = SAETrainerConfig(
        total_training_samples=size.steps * size.tokens,
        train_batch_size_samples=size.tokens,
        lr=rate,
        lr_end=rate / 10,
        lr_warm_up_steps=size.steps // 6,
        lr_decay_steps=size.steps // 5,
        autocast=autocast,
        dead_feature_window=DEAD_AFTER // size.tokens,
    )
    trainer = SAETrainer(config, sae, iter(()))
    patience = config.dead_feature_window
    return Learner(trainer.step, sae, lambda: trainer.n_forward_passes_since_fired, patience)


def sparsify(size: Size, rate: float, autocast: bool = False) -> Learner:
    """The calls that its `Trainer.fit` makes on a batch, without the language model around them.

    It autocasts only on CUDA by itself, so the CPU's autocast is offered to it here.
    """
    from sparsify import SparseCoder, SparseCoderConfig
    from transformers import get_linear_schedule_with_warmup

    sae = SparseCoder(size.width, SparseCoderConfig(expansion_factor=size.expansion, k=K))
    adam, silence = torch.optim.Adam(sae.parameters(), rate), torch.zeros(sae.num_latents)
    schedule = get_linear_schedule_with_warmup(adam, size.steps // 6, size.steps)

    def step(x: Tensor) -> None:
        sae.set_decoder_norm_to_unit_norm()
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            found = sae(x, dead_mask=silence > DEAD_AFTER)
        (found.fvu + found.auxk_loss / 32).backward()
        sae.remove_gradient_parallel_to_decoder_directions()
        adam.step()
        adam.zero_grad()
        schedule.step()
        silence.add_(len(x)).index_fill_(0, found.latent_indices.flatten(), 0)

    return Learner(step, lambda x: sae(x).sae_out, lambda: silence, DEAD_AFTER)


MODES = {
    "monosem": {"its default": monosem},
    "SAELens": {
        "float32": saelens,
        "sparse float32": partial(saelens, sparse=True),
        "bfloat16": partial(saelens, autocast=True),
    },
    "sparsify": {"float32": sparsify, "bfloat16": partial(sparsify, autocast=True)},
}
# The book's learning rate, and each peer's best of 0.002, 0.006, 0.015 and 0.04 at the small size.
RATES = {"monosem": 2e-3, "SAELens": 6e-3, "sparsify": 1.5e-2}


def _step_seconds(learner: Learner, x: Tensor, repeats: int) -> dict[str, float]:
    """By phase. Features are declared dead, so that every side has as many."""

    def step(share: float) -> None:
        silence = learner.silence().zero_()
        silence[: int(share * len(silence))] = learner.patience + 1
        learner.step(x)

    step(0)
    return {phase: timed(partial(step, share), repeats)[0] for phase, share in PHASES.items()}


def training(side: str, size: list[int]) -> tuple[float, dict]:
    """A step's seconds in each phase, and the explained variance of held-out tokens."""
    size, rate = Size(*size), RATES[side]
    held_out, *batches = activations(size.width, size.tokens * (size.steps + 1)).split(size.tokens)
    repeats = max(7, size.steps // 10)  # a step in which the heap grows takes twice as long
    seconds = {
        mode: _step_seconds(make(size, rate), held_out, repeats)
        for mode, make in MODES[side].items()
    }
    results: dict = {}
    for phase in PHASES:
        results[phase], results[f"mode, {phase}"] = min((s[phase], m) for m, s in seconds.items())

    torch.manual_seed(0)
    learner = MODES[side][results["mode, none dead"]](size, rate)
    for x in batches:
        learner.step(x)
    with torch.no_grad():
        error = (held_out - learner.reconstruct(held_out)).square().mean()
    results["explained"] = float(1 - error / held_out.var(0, correction=0).mean())
    return results["none dead"], results
