"""Independent random streams from one seed."""

import hashlib

import numpy as np


def derive(seed: int, *names: str) -> int:
    """A 32-bit seed that depends on the run's seed and on what it is for, and on nothing else."""
    digest = hashlib.sha256(repr((seed, *map(str, names))).encode()).digest()
    return int.from_bytes(digest[:4], "big")


def generator(seed: int, *names: str) -> np.random.Generator:
    """A NumPy generator for one purpose."""
    return np.random.default_rng(derive(seed, *names))


def seed_globally(seed: int) -> None:
    """For code that draws from the global state, so that nothing before it counts."""
    import torch  # seconds to import

    torch.manual_seed(seed)
    np.random.seed(seed)
