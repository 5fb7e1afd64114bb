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
