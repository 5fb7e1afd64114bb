"""Independent jobs: in this process or on a cluster, and never again once they have finished."""

import inspect
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from monosem.core.seeds import derive, seed_globally
from monosem.core.storage import unpack
from monosem.run.cluster import connected
from monosem.run.source import IN_JOB, installation, loaded_modules
from monosem.run.work import Outcome, Work

Key = TypeVar("Key")
AHEAD = 4  # jobs in flight for each worker: enough that a slow one leaves no worker idle


class Job(NamedTuple):
    """A function of no arguments, or of `checkpoint` alone."""

    function: Callable[..., Any]
    seed: int

    def __call__(self, checkpoint: Path | None = None) -> Outcome:
        seed_globally(self.seed)
        resumes = "checkpoint" in inspect.signature(self.function).parameters
        outside = IN_JOB.set(True)
        try:
            result = self.function(checkpoint=checkpoint) if resumes else self.function()
        finally:
            IN_JOB.reset(outside)
        return result, loaded_modules()


Planned = tuple[Key, Job, Path | None]  # the path is that of the outcome


def planned(
    jobs: Iterable[tuple[Key, Callable[..., Any]]], seed: int, work: Work
) -> Iterator[Planned[Key]]:
    """Each job with its seed and its file. Neither depends on the jobs with other keys."""
    alike = Counter[str]()
    for key, function in jobs:
        name = re.sub(" at 0x[0-9a-f]+", "", repr(key))
        alike[name] += 1
        job = Job(function, derive(seed, "job", name, str(alike[name])))
        yield key, job, work.path(job)


def in_process(jobs: Iterable[Planned[Key]], work: Work) -> Iterator[tuple[Key, Outcome]]:
    """One after the other, each with a file for its trainer's state."""
    for key, job, path in jobs:
        if not (outcome := work.kept(path)):
            # Which modules a job needs is known only once it has finished, so all of them count.
            state = path and path.with_suffix(f".{installation()['monosem']}")
            work.keep(path, outcome := job(state))
            if state:
                state.unlink(missing_ok=True)
        yield key, outcome


def on_cluster(
    jobs: Iterable[Planned[Key]], work: Work, address: str
) -> Iterator[tuple[Key, Outcome]]:
    """Several at a time, and back in order. Dask gives a dead worker's jobs to another."""
    with connected(address) as client:
        from monosem.run.workers import Sender  # needs Dask

        sender, flying = Sender(client), deque[tuple[Key, Any, Path | None]]()

        def first() -> tuple[Key, Outcome]:
            key, found, path = flying.popleft()
            if not isinstance(found, tuple):
                work.keep(path, found := unpack(found.result()))
            return key, found

        for key, job, path in jobs:
            flying.append((key, work.kept(path) or sender.submit(job), path))
            while len(flying) > AHEAD * len(client.nthreads()):
                yield first()
        while flying:
            yield first()
