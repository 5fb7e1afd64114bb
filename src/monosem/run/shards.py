"""Cutting a group of people or images into jobs, and putting the results together again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import is_dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import pad

from monosem.cohorts.study import Cohort

Key = TypeVar("Key")
Result = TypeVar("Result")
Group = TypeVar("Group", Cohort, pd.DataFrame)
SHARD = 8  # fixed, so that no result can depend on the number of workers


def shards(group: Group) -> list[Group]:
    """People or images in order, a few at a time."""
    rows = [slice(start, start + SHARD) for start in range(0, len(group), SHARD)]
    if isinstance(group, Cohort):
        return [group.select(group.labels.index[part]) for part in rows]
    return [group.iloc[part] for part in rows]


def joined(results: Iterable[tuple[Key, Result]]) -> Iterator[tuple[Key, Result]]:
    """Each run of results that share a key, as one result for all their people."""
    for key, parts in groupby(results, itemgetter(0)):
        yield key, _whole([part for _, part in parts])


def _whole(parts: Sequence[Any], padding: int = 0) -> Any:
    """People are the first axis. Shorter records are padded, as `Explanations` pads them."""
    first = parts[0]
    if isinstance(first, Tensor):
        width = max(part.shape[-1] for part in parts) if first.ndim > 1 else None
        return torch.cat(
            [pad(p, (0, width - p.shape[-1]), value=padding) if width else p for p in parts]
        )
    if isinstance(first, dict):
        return {k: _whole([part[k] for part in parts], -1 if k == "field" else 0) for k in first}
    if is_dataclass(first):
        return type(first)(**_whole([vars(part) for part in parts]))  # type: ignore[misc]
    return type(first)(item for part in parts for item in part)
