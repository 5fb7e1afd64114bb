"""Reaching a Dask cluster, and checking that it can run this book's jobs."""

from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from monosem.errors import UserError
from monosem.run.source import installation

PATIENCE = 10  # seconds to wait for the scheduler's answer


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A `distributed.Client`. The cluster's own failures become messages."""
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ImportError:
        raise UserError(
            "A scheduler needs Dask. Install monosem with its extra `dask`: see docs/install.md."
        ) from None
    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:  # the last is for TLS without certificates
        raise UserError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that it prints, "
            "such as tcp://HOST:8786, or leave it out to run on this machine."
        ) from None
    with client:
        try:
            yield client
        except KilledWorker:
            raise UserError(
                "One job killed every worker that tried it, most often for lack of memory. Give "
                "the workers more, and build again: finished jobs are kept."
            ) from None
        except (CancelledError, CommClosedError):
            raise UserError(
                f"The scheduler at {address} is gone. Start it and build again: finished jobs are "
                "kept."
            ) from None


def check_cluster(address: str) -> int:
    """The number of workers, if the scheduler and all of them are fit for the book."""
    with connected(address) as client:
        threads = client.nthreads()
        if not threads:
            raise UserError(
                f"The scheduler at {address} has no worker. Start one for each GPU with "
                f"`dask worker {address} --nthreads 1`, or wait until the queue has."
            )
        try:
            found = {"The scheduler": client.run_on_scheduler(installation)}
            found |= {f"The worker {w}": theirs for w, theirs in client.run(installation).items()}
        except ImportError as error:
            raise UserError(
                f"The cluster at {address} lacks a package ({error}). Start its scheduler and its "
                "workers from an environment that has this monosem."
            ) from None
    for who, theirs in found.items():
        check_installation(who, theirs, installation())
    for worker, count in threads.items():
        check_threads(worker, count)
    return len(threads)


def check_installation(who: str, theirs: Mapping[str, str], ours: Mapping[str, str]) -> None:
    """Results from other code would be recorded as this code's."""
    for name, wanted in ours.items():
        if theirs.get(name) != wanted:
            raise UserError(
                f"{who} runs {name} {theirs.get(name)}, and this machine {wanted}. Install the "
                "same on both, and restart the cluster: it keeps the code that it started with."
            )


def check_threads(worker: str, threads: int) -> None:
    """Two jobs in one process would share torch's random state, and each other's hooks."""
    if threads != 1:
        raise UserError(
            f"The worker {worker} has {threads} threads, so its jobs would disturb each other. "
            "Start one worker for each GPU, with --nthreads 1."
        )
