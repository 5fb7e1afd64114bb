"""Tensors and their description in one safetensors file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor


def save_tensors(path: Path, tensors: Mapping[str, Tensor], **about: Any) -> None:
    """Equal content gives equal bytes: safetensors orders several metadata keys at random."""
    own = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    # save_file writes under a random name first, which a kill would leave behind.
    path.write_bytes(save(own, {"about": json.dumps(about)}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """What `save_tensors` wrote, on the CPU."""
    with safe_open(path, "pt") as file:
        about = json.loads(file.metadata()["about"])
    return load_file(path), about
