"""What every trainer shares: the order of the examples, the schedule, and resuming."""

import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from monosem.core.progress import progress
from monosem.core.storage import pack, read_packed, unpack, write_packed

INTERVAL = 60  # seconds between checkpoints, and as many again for each second that one takes


class ShuffledBatches(Iterator[Tensor]):
    """Endless batches of row numbers, reshuffled at each pass. They resume by drawing again."""

    def __init__(self, examples: int, size: int, seed: int) -> None:
        generator, parts = torch.Generator().manual_seed(seed), -(-examples // size)
        orders = (torch.randperm(examples, generator=generator) for _ in count())
        self.stream: Iterator[Tensor] = (b for order in orders for b in order.tensor_split(parts))
        self.taken = 0

    def __next__(self) -> Tensor:
        self.taken += 1
        return next(self.stream)

    def state_dict(self) -> int:
        """How many batches it has given."""
        return self.taken

    def load_state_dict(self, taken: int) -> None:
        """Skip to there."""
        self.stream, self.taken = islice(self.stream, taken - self.taken, None), taken


def trapezoid(optimizer: Optimizer, steps: int, rise: float, fall: float) -> LambdaLR:
    """A rate that rises over the first `rise` of the steps and falls over the last `fall`."""
    return LambdaLR(
        optimizer, lambda s: min(1, (s + 1) / (rise * steps), (steps - s) / (fall * steps))
    )


def is_check(step: int, steps: int, checks: int) -> bool:
    """Whether a step, counted from 1, is one of `checks` evenly spaced ones that end the run."""
    return step * checks // steps > (step - 1) * checks // steps


def resumable(steps: int, what: str, checkpoint: Path | None, *state: Any) -> Iterator[int]:
    """The steps from 1, or from where the checkpoint left off. A path serves one training only.

    `state` is all that a step changes besides torch's random state: lists and dicts, which are
    refilled in place, and things with a `state_dict`.
    """
    done, parts = 0, (*state, _RandomState())
    if saved := read_packed(checkpoint):
        done = _restore(parts, *unpack(saved))
    del saved
    due = time.monotonic() + INTERVAL
    for step in progress(range(done + 1, steps + 1), what):
        yield step
        if checkpoint and step < steps and (now := time.monotonic()) >= due:
            states = [p if isinstance(p, list | dict) else p.state_dict() for p in parts]
            write_packed(checkpoint, pack((step, states)))
            due = time.monotonic() + INTERVAL * (1 + time.monotonic() - now)


def _restore(parts: tuple[Any, ...], step: int, states: list[Any]) -> int:
    for part, state in zip(parts, states, strict=True):
        if isinstance(part, list):
            part[:] = state
        elif isinstance(part, dict):
            part.update(state)
        else:
            part.load_state_dict(state)
    return step


class _RandomState:
    def __init__(self) -> None:
        device = torch.accelerator.current_accelerator(check_available=True)
        self.sources: dict[str, Any] = {"cpu": torch}
        if device:
            self.sources[device.type] = torch.get_device_module(device)

    def state_dict(self) -> dict[str, Tensor]:
        return {name: source.get_rng_state() for name, source in self.sources.items()}

    def load_state_dict(self, states: dict[str, Tensor]) -> None:
        for name in self.sources.keys() & states.keys():
            self.sources[name].set_rng_state(states[name])
