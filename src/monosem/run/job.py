"""One job, as it is run in a notebook's kernel or on a worker."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from monosem.errors import UserError
from monosem.packing import pack
from monosem.run.source import IN_JOB, loaded_modules

Outcome = tuple[Any, list[str]]  # a result, and the modules that it may depend on


class Job(NamedTuple):
    """A function of no arguments, or of `checkpoint` alone."""

    function: Callable[..., Any]
    seed: int

    def __call__(self, checkpoint: Path | None = None) -> Outcome:
        # A method that draws from the global state must not depend on the jobs before it.
        torch.manual_seed(self.seed)
        np.random.seed(self.seed)
        resumes = "checkpoint" in inspect.signature(self.function).parameters
        outside = IN_JOB.set(True)
        try:
            result = self.function(checkpoint=checkpoint) if resumes else self.function()
        finally:
            IN_JOB.reset(outside)
        return result, loaded_modules()


def pack_outcome(outcome: Outcome) -> bytes:
    """The form in which an outcome is kept, and comes back from a worker."""
    try:
        return pack(outcome)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"A job's result cannot be kept: {error}. Return numbers, text, tensors, frames or "
            "monosem's models, or lists, tuples and dicts of those."
        ) from None
