"""Finished work, kept under a fingerprint of the code and the values that it came from."""

import hashlib
import pickle
from collections.abc import Mapping
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
import torch
from torch import Tensor, nn

from monosem.core.storage import has_format, pack, read_packed, unpack, write_packed
from monosem.errors import UserError
from monosem.run.manifest import Trace
from monosem.run.source import computes, is_patched, loaded_modules, module_hash

Outcome = tuple[Any, dict[str, str | None]]  # a result, and the modules that it may depend on


class Work:
    """The run's store of results. It serves one call, during which no model is to change."""

    def __init__(self, folder: Path, circumstances: Any, trace: Trace) -> None:
        self.folder, self.circumstances, self.trace = folder, circumstances, trace
        self.models = WeakKeyDictionary[nn.Module, str]()

    def path(self, *parts: Any) -> Path | None:
        """Where the result of these is kept, or None if it cannot be told from another's."""
        if not _is_current(loaded_modules()) or is_patched():  # the files do not say what runs
            return None
        try:
            name = self.fingerprint([self.circumstances, parts])
        except (TypeError, pickle.PicklingError):
            return None
        self.trace.work = sorted({*self.trace.work, name})
        return self.folder / name

    def kept(self, path: Path | None) -> Outcome | None:
        """What is kept there, if it is whole and the package would still compute it so."""
        try:
            outcome = unpack(packed) if (packed := read_packed(path)) else None
        except (AttributeError, ImportError, TypeError):  # it names a class that has changed since
            return None
        return self._noted(outcome) if outcome and _is_current(outcome[1]) else None

    def keep(self, path: Path | None, outcome: Outcome) -> None:
        """Store a finished result."""
        self._noted(outcome)
        if path:
            write_packed(path, pack_outcome(outcome))

    def _noted(self, outcome: Outcome) -> Outcome:
        """A job on a worker or in an earlier kernel may have imported more than this one."""
        self.trace.modules |= {file: h for file, h in outcome[1].items() if computes(file)}
        return outcome

    def fingerprint(self, value: Any) -> str:
        """A hash of values and functions, with all that a notebook's function refers to."""
        digest = hashlib.sha256()

        def canonical(part: Any) -> Any:
            """What stands for a part whose pickle differs between two processes or two cells."""
            if isinstance(part, str):
                return part.encode(errors="surrogatepass")  # whether or not it is interned
            if isinstance(part, set | frozenset):
                return sorted(map(self.fingerprint, part))
            if isinstance(part, CodeType):
                names = part.co_names, part.co_varnames, part.co_freevars
                return [part.co_code, part.co_consts, part.co_exceptiontable, *names]
            if isinstance(part, Tensor):
                content = part.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
                return [str(part.dtype), list(part.shape), hashlib.sha256(content.data).digest()]
            if isinstance(part, nn.Module) and has_format(part):
                if part not in self.models:
                    self.models[part] = self.fingerprint(_model_state(part))
                return self.models[part]
            if hasattr(type(part), "cache_clear"):  # pickled by its name alone
                return [part.__wrapped__]
            return None

        class Hasher(cloudpickle.Pickler):
            persistent_id = staticmethod(canonical)

        Hasher(SimpleNamespace(write=digest.update)).dump(value)
        return digest.hexdigest()[:32]


def _model_state(model: nn.Module) -> list[Any]:
    """What can change its answers. Libraries leave hooks and caches on a model as it is used."""
    hooks = [m for part in model.modules() for m in (part._forward_hooks, part._forward_pre_hooks)]
    own = [h for m in hooks for h in m.values() if getattr(h, "__module__", "") == "__main__"]
    named = {name: value for name, value in vars(model).items() if not name.startswith("_")}
    return [type(model), dict(model.state_dict()), named, own]


def _is_current(modules: Mapping[str, str | None]) -> bool:
    return all(module_hash(file) == modules[file] for file in filter(computes, modules))


def pack_outcome(outcome: Outcome) -> bytes:
    """The form in which an outcome is kept, and comes back from a worker."""
    try:
        return pack(outcome)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"A job's result cannot be kept: {error}. Return numbers, text, tensors, frames or "
            "monosem's models, or lists, tuples and dicts of those."
        ) from None
