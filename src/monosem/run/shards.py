"""Cutting a group of people or images into jobs, and putting the results together again."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import TypeVar

import pandas as pd

from monosem.attribution.explanations import concatenated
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
        yield key, concatenated([part for _, part in parts])
