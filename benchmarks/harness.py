"""Timing monosem and a peer on the same work, each in a fresh process of its own environment.

A contender is a top-level function that imports what it needs, reads the work from a folder, and
returns its seconds and its results. This module imports nothing that either side lacks.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[1]
PEERS = Path(os.environ.get("MONOSEM_PEERS", ROOT / ".venv-peers"), "bin/python")
# Both sides get the allocator settings under which the book's notebooks run.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**27), "MALLOC_TRIM_THRESHOLD_": str(2**29)}


@dataclass(frozen=True)
class Measured:
    """What one contender took and found."""

    seconds: float
    memory_mb: int  # the process's peak, libraries included
    results: dict[str, np.ndarray]


@dataclass(frozen=True)
class Row:
    """One comparison. The ratio is the other side's seconds over monosem's."""

    work: str
    against: str
    ours: Measured
    theirs: Measured
    target: str
    check: str  # how the two sides' results compare, with the figures
    agrees: bool


def timed(
    work: Callable[[], Any], repeats: int = 1, clock: Callable[[], float] = time.perf_counter
) -> tuple[float, Any]:
    """The median seconds of some calls, and the last result. Warm up before calling this."""
    seconds = []
    for _ in range(repeats):
        started = clock()
        result = work()
        seconds.append(clock() - started)
    return statistics.median(seconds), result


def measure(contender: Callable[..., Any], *, peer: bool = False, **options: Any) -> Measured:
    """Call a contender in a new process. Paths among the options arrive as text."""
    with tempfile.TemporaryDirectory() as scratch:
        kept = Path(scratch, "results.npz")
        call = json.dumps([contender.__module__, contender.__name__, options, kept], default=str)
        command = [PEERS if peer else sys.executable, "-m", __name__, call]
        subprocess.run(command, cwd=ROOT, env=os.environ | ALLOCATOR, stdout=sys.stderr, check=True)
        with np.load(kept) as stored:
            results = dict(stored)
    return Measured(float(results.pop("seconds")), int(results.pop("memory_mb")), results)


def _peak_mb() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 2**20
    # On Linux that figure starts at the parent's.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) // 2**10


if __name__ == "__main__":
    module, function, options, path = json.loads(sys.argv[1])
    seconds, results = getattr(import_module(module), function)(**options)
    np.savez(path, seconds=seconds, memory_mb=_peak_mb(), **results)
