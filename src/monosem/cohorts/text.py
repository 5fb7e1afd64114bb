"""A record's text, with each field's span."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd

UNKNOWN = "unknown"  # how a missing value is written; the text is never imputed


@dataclass(frozen=True)
class Field:
    """One column of a cohort. Values of a `number` field parse as floats, or are UNKNOWN."""

    name: str
    wording: str
    subgroup: str
    kind: Literal["number", "category", "text"]


class Span(NamedTuple):
    """A field covers `text[start:end]`, and its value `text[value_start:value_end]`."""

    start: int
    value_start: int
    value_end: int
    end: int


@dataclass(frozen=True)
class Record:
    """One person's text. The spans are in field order and cover every character."""

    text: str
    spans: tuple[Span, ...]


def record_lengths(fields: Sequence[Field], values: pd.DataFrame) -> pd.Series:
    """The characters in each person's record, without writing it."""
    return pd.Series(sum(values[f.name].str.len() + len(f.wording) + 3 for f in fields)) - 1


def write_record(fields: Sequence[Field], values: Iterable[str]) -> Record:
    """Text of the form `age 71; sex female;`."""
    pieces: list[str] = []
    spans, start = [], 0
    for field, value in zip(fields, values, strict=True):
        piece = f"{' ' if pieces else ''}{field.wording} {value};"
        end = start + len(piece)
        spans.append(Span(start, end - 1 - len(value), end - 1, end))
        pieces.append(piece)
        start = end
    return Record("".join(pieces), tuple(spans))
