"""Independent jobs: in this process or on a cluster, and never again once they have finished."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from monosem.packing import read_packed, unpack, write_packed
from monosem.run.cluster import connected
from monosem.run.files import value_hash
from monosem.run.job import Job, Outcome, pack_outcome
from monosem.seeds import derive

Key = TypeVar("Key")
Planned = tuple[Key, Job, Path | None]  # the path is that of the outcome
AHEAD = 4  # jobs in flight for each worker: enough that a slow one leaves no worker idle


def planned(
    jobs: Iterable[tuple[Key, Callable[..., Any]]], seed: int, call: int, folder: Path | None
) -> Iterator[Planned[Key]]:
    """Each job with its seed and its file. The folder is of one notebook, with unchanged inputs."""
    for place, (key, function) in enumerate(jobs):
        name = f"{call}-{place}-{value_hash(repr(key))[:16]}"
        job = Job(function, derive(seed, "job", str(call), str(place)))
        yield key, job, folder / name if folder else None


def in_process(jobs: Iterable[Planned[Key]]) -> Iterator[tuple[Key, Outcome]]:
    """One after the other, each with a file for its trainer's state."""
    for key, job, path in jobs:
        yield key, _finished(job, path) if path else job()


def _finished(job: Job, path: Path) -> Outcome:
    if kept := read_packed(path):
        return unpack(kept)
    outcome = job(state := path.with_suffix(".training"))
    write_packed(path, pack_outcome(outcome))
    state.unlink(missing_ok=True)
    return outcome


def on_cluster(jobs: Iterable[Planned[Key]], address: str) -> Iterator[tuple[Key, Outcome]]:
    """Several at a time, and back in order. Dask gives a dead worker's jobs to another."""
    with connected(address) as client:
        from monosem.run.workers import Sender  # needs Dask

        sender, flying = Sender(client), deque[tuple[Key, Any, Path | None]]()

        def first() -> tuple[Key, Outcome]:
            key, work, path = flying.popleft()
            packed = work if isinstance(work, bytes) else work.result()
            if path and packed is not work:
                write_packed(path, packed)
            return key, unpack(packed)

        for key, job, path in jobs:
            flying.append((key, read_packed(path) or sender.submit(job), path))
            while len(flying) > AHEAD * len(client.nthreads()):
                yield first()
        while flying:
            yield first()
