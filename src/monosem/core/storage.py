"""Tensors, models and nested results as files, none of which holds a pickle."""

import dataclasses
import hashlib
import inspect
import io
import json
import tempfile
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor, nn

from monosem.core.devices import best_device
from monosem.core.files import atomic

DIGEST = 32  # bytes


def save_tensors(path: Path, tensors: Mapping[str, Tensor], **about: Any) -> None:
    """Equal content gives equal bytes: safetensors orders several metadata keys at random."""
    own = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    # save_file writes under a random name first, which a kill would leave behind.
    path.write_bytes(safetensors.torch.save(own, {"about": json.dumps(about)}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """What `save_tensors` wrote, on the CPU."""
    with safetensors.safe_open(path, "pt") as file:
        about = json.loads(file.metadata()["about"])
    return safetensors.torch.load_file(path), about


class Network(nn.Module):
    """A trained network that is built again from its `sizes`."""

    sizes: Sequence[int]

    def save(self, path: Path) -> None:
        """The weights and buffers."""
        save_tensors(path, self.state_dict(), sizes=self.sizes)

    @classmethod
    def load(cls, path: Path) -> Self:
        """A saved network, on the best device."""
        weights, about = load_tensors(path)
        network = cls(*about["sizes"])
        network.load_state_dict(weights)
        return network.requires_grad_(False).to(best_device())


class Tensors:
    """For a dataclass of tensors alone, which are saved under their fields' names."""

    def rows(self, rows: Any) -> Self:
        """Part of each tensor's first axis, such as some of the people."""
        return type(self)(*(tensor[rows] for tensor in vars(self).values()))

    def save(self, path: Path) -> None:
        """Everything in one file."""
        save_tensors(path, vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        """What `save` wrote."""
        return cls(**load_tensors(path)[0])


def has_format(value: object) -> bool:
    """Whether this is one of monosem's models or results that save and load themselves."""
    load = inspect.getattr_static(value, "load", None) if _is_ours(value) else None
    return isinstance(load, classmethod | staticmethod)


def pack(value: Any) -> bytes:
    """Numbers, text, tensors, arrays, frames and monosem's models and records, nested at will."""
    tensors: dict[str, Tensor] = {}

    def held(content: Tensor | bytes) -> str:
        if isinstance(content, bytes):
            content = torch.frombuffer(bytearray(content), dtype=torch.uint8)
        tensors[name := str(len(tensors))] = content
        return name

    def tree(part: Any) -> Any:
        name = f"{type(part).__module__}:{type(part).__qualname__}"
        if part is None or isinstance(part, str | int | float):
            return part
        if isinstance(part, Tensor):
            copy = part.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
            return ["tensor", held(copy)]
        if isinstance(part, np.ndarray | np.generic):
            return ["array", held(torch.tensor(np.array(part, order="C")))]
        if isinstance(part, pd.DataFrame):
            return ["frame", held(part.to_parquet())]
        if isinstance(part, pd.Series):
            return ["series", tree(part.to_frame("values")), tree(part.name)]
        if isinstance(part, dict):
            return ["dict", *map(tree, part.items())]
        if type(part) in (list, tuple):
            return [type(part).__name__, *map(tree, part)]
        if has_format(part):
            with tempfile.TemporaryDirectory() as scratch:
                part.save(file := Path(scratch, "part"))
                return ["file", name, held(file.read_bytes())]
        if _is_ours(part) and isinstance(part, tuple):
            return ["record", name, *map(tree, part)]
        if _is_ours(part) and dataclasses.is_dataclass(part):
            return ["record", name, *(tree(getattr(part, f)) for f in part.__match_args__)]  # type: ignore[union-attr]
        raise TypeError(f"a {type(part).__name__} cannot be saved")

    tensors["tree"] = tensors.pop(held(json.dumps(tree(value)).encode()))
    content = safetensors.torch.save(tensors)
    return hashlib.sha256(content).digest() + content


def unpack(packed: bytes, device: torch.device | None = None) -> Any:
    """What was packed. Models are on the best device, and tensors on `device` or the CPU."""
    tensors = safetensors.torch.load(packed[DIGEST:])

    def value(tree: Any) -> Any:
        match tree:
            case ["tensor", name]:
                return tensors[name].to(device)
            case ["array", name]:
                return tensors[name].numpy()[()]
            case ["frame", name]:
                return pd.read_parquet(io.BytesIO(tensors[name].numpy().tobytes()))
            case ["series", frame, name]:
                return value(frame)["values"].rename(value(name))
            case ["dict" | "list" | "tuple" as kind, *parts]:
                return {"dict": dict, "list": list, "tuple": tuple}[kind](map(value, parts))
            case ["file", kind, name]:
                with tempfile.TemporaryDirectory() as scratch:
                    tensors[name].numpy().tofile(file := Path(scratch, "part"))
                    return _our_class(kind).load(file)
            case ["record", kind, *parts]:
                return _our_class(kind)(*map(value, parts))
        return tree

    return value(json.loads(tensors["tree"].numpy().tobytes()))


def write_packed(path: Path, packed: bytes) -> None:
    """Replace the file, once the new one is whole."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with atomic(path) as draft:
        draft.write_bytes(packed)


def read_packed(path: Path | None) -> bytes | None:
    """The file's bytes, or None if it is absent or damaged."""
    packed = path.read_bytes() if path and path.is_file() else b""
    return packed if hashlib.sha256(packed[DIGEST:]).digest() == packed[:DIGEST] else None


def _is_ours(value: object) -> bool:
    return type(value).__module__.startswith("monosem.")


def _our_class(name: str) -> Any:
    """A file may name monosem's own models and records, and nothing else that could be called."""
    module, _, attribute = name.partition(":")
    kind = getattr(import_module(module), attribute) if module.startswith("monosem.") else None
    is_data = isinstance(kind, type) and issubclass(kind, nn.Module | tuple)
    if not ((is_data or dataclasses.is_dataclass(kind)) and kind.__module__ == module):
        raise TypeError(f"{name} is not one of monosem's models or records")
    return kind
