"""What every trainer shares: the order of the examples and the learning-rate schedule."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR


def shuffled_batches(examples: int, size: int, seed: int) -> Iterator[Tensor]:
    """Endless batches of row numbers, reshuffled at each pass."""
    generator = torch.Generator().manual_seed(seed)
    while True:
        order = torch.randperm(examples, generator=generator)
        yield from order.tensor_split(-(-examples // size))


def trapezoid(optimizer: Optimizer, steps: int, rise: float, fall: float) -> LambdaLR:
    """A rate that rises over the first `rise` of the steps and falls over the last `fall`."""
    return LambdaLR(
        optimizer, lambda s: min(1, (s + 1) / (rise * steps), (steps - s) / (fall * steps))
    )


def is_check(step: int, steps: int, checks: int) -> bool:
    """Whether a step, counted from 1, is one of `checks` evenly spaced ones that end the run."""
    return step * checks // steps > (step - 1) * checks // steps
