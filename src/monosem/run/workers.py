"""Sending jobs to Dask's workers, which share no files and no kind of device with the notebook."""

import io
import pickle
import tempfile
import warnings
from functools import cache
from typing import Any

import cloudpickle
from distributed import Client, Future, get_worker
from torch import Tensor

from monosem.attribution.patient import Reference
from monosem.classifier.activations import Activations
from monosem.core.devices import best_device
from monosem.core.storage import has_format, pack, unpack
from monosem.errors import UserError
from monosem.run.cluster import check_installation, check_threads
from monosem.run.jobs import Job
from monosem.run.source import installation
from monosem.run.work import pack_outcome

_RESIDENT: dict[str, Any] = {}  # on a worker: those of its last job, which the next may share


class Sender:
    """Submits jobs. A resident that one job after another holds is sent once."""

    def __init__(self, client: Client) -> None:
        self.client, self.sent = client, dict[int, tuple[Any, Future]]()

    def submit(self, job: Job) -> Future:
        """The future of the job's packed outcome."""
        with warnings.catch_warnings():
            # Dask advises `scatter`, but scattered data is lost with the worker that holds it.
            warnings.filterwarnings("ignore", "Sending large graph")
            pickled, residents = pickled_job(job)
            self.sent = {
                id(r): self.sent.get(id(r)) or (r, self.client.submit(bytes, pack(r), pure=False))
                for r in residents
            }
            parts = [future for _, future in self.sent.values()]
            names = [f"of {future.key}" for future in parts]  # Dask would resolve a bare key
            return self.client.submit(work, pickled, names, parts, installation(), pure=False)


def work(pickled: bytes, names: list[str], parts: list[bytes], sender: dict[str, str]) -> bytes:
    """What a worker does. It may have joined after the cluster was checked."""
    worker = get_worker()
    check_installation(f"The worker {worker.address}", installation(), sender)
    check_threads(worker.address, worker.state.nthreads)
    tempfile.tempdir = worker.local_directory  # models pass through temporary files
    try:
        return pack_outcome(unpickled_job(pickled, dict(zip(names, parts, strict=True)))())
    except UserError as error:
        raise UserError(f"{error}\n(on the worker {worker.address})") from None


def pickled_job(job: Job) -> tuple[bytes, list[Any]]:
    """The job without its residents, and those: what is large or belongs on the device."""
    residents: dict[int, Any] = {}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if has_format(part) or isinstance(part, Activations | Reference):
                residents[id(part)] = part
                return list(residents).index(id(part))
            return None

        def reducer_override(self, part: Any) -> Any:
            if type(part) is Tensor and not part.is_cpu:
                return part.cpu().__reduce_ex__(pickle.HIGHEST_PROTOCOL)
            if hasattr(type(part), "cache_clear") and part.__module__ == "__main__":
                return cache, (part.__wrapped__,)  # a worker cannot import it by its name
            return super().reducer_override(part)

    Pickler(file := io.BytesIO()).dump(job)
    return file.getvalue(), list(residents.values())


def unpickled_job(pickled: bytes, residents: dict[str, bytes]) -> Job:
    """The job, with its residents on this machine's best device."""
    device = best_device()  # which also turns TF32 off in this process
    for name in _RESIDENT.keys() - residents.keys():
        del _RESIDENT[name]
    for name in residents.keys() - _RESIDENT.keys():
        _RESIDENT[name] = unpack(residents[name], device)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return _RESIDENT[list(residents)[place]]

    return Unpickler(io.BytesIO(pickled)).load()
