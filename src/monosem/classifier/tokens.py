"""Records as tokens, each of which knows its unit: a field, a word or a sentence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from jaxtyping import Bool, Float, Int
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from monosem.cohorts.study import Cohort, Record
from monosem.core.devices import tokens_per_pass


@dataclass(frozen=True)
class Tokens:
    """Records padded on the right to the longest."""

    ids: Int[Tensor, "records tokens"]
    mask: Bool[Tensor, "records tokens"]  # false on padding
    field: Int[Tensor, "records tokens"]  # the unit, or -1 on special tokens and padding
    column: Int[Tensor, "records tokens"]  # the cohort's field, which a note's units share
    is_value: Bool[Tensor, "records tokens"]
    end: Int[Tensor, "records tokens"]  # the character at which each token ends

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Tensor | slice) -> "Tokens":
        """Some of the records, with no more padding than they need."""
        width = int(self.mask[rows].sum(1).max())
        return Tokens(*(tensor[rows, :width] for tensor in vars(self).values()))

    @property
    def content(self) -> Bool[Tensor, "records tokens"]:
        """The tokens that belong to a field."""
        return self.field >= 0

    def to(self, device: torch.device) -> "Tokens":
        """The same tokens on a device."""
        return Tokens(*(tensor.to(device) for tensor in vars(self).values()))

    def batches(self, device: torch.device) -> Iterator["Tokens"]:
        """The records in order, as many at a time as suit the device."""
        size = max(1, tokens_per_pass(device) // self.ids.shape[1])
        for start in range(0, len(self), size):
            yield self[start : start + size].to(device)


class Windows:
    """Rows that are longer than the context, as several of even length that the encoder reads."""

    def __init__(self, mask: Bool[Tensor, "records tokens"], context: int) -> None:
        self.mask, self.whole = mask, mask.shape[1] <= context
        if not self.whole:
            places = torch.arange(mask.numel(), device=mask.device).view_as(mask)
            rows = (row[own] for row, own in zip(places, mask, strict=True))
            parts = [part for row in rows for part in row.tensor_split(-(-len(row) // context))]
            self.places = pad_sequence(parts, batch_first=True, padding_value=-1)
            self.mask = self.places >= 0
            self.back = torch.zeros_like(places).masked_scatter(mask, self.mask.flatten().nonzero())

    def split(self, per_token: Tensor) -> Tensor:
        """A row for each window. Where `mask` is false, its entries mean nothing."""
        return per_token if self.whole else per_token.flatten(0, 1)[self.places]

    def join(self, per_token: Tensor) -> Tensor:
        """A row for each record again."""
        return per_token if self.whole else per_token.flatten(0, 1)[self.back]


def tokenize(
    tokenizer: Tokenizer, records: Sequence[Record], pad_id: int, context: int | None = None
) -> Tokens:
    """Every token of every record. A token belongs to the unit that holds its last character.

    A note that exceeds the `context` gets special tokens around each of its windows.
    """
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True  # "[SEP]" in a cell is text, not a separator
    encodings = tokenizer.encode_batch([record.text for record in records])
    orders = [
        _in_windows(np.array(encoding.special_tokens_mask), context if record.has_notes else None)
        for record, encoding in zip(records, encodings, strict=True)
    ]
    shape = (len(records), max(map(len, orders)))
    ids, field, ends = np.full(shape, pad_id), np.full(shape, -1), np.zeros(shape, int)
    mask, is_value, column = np.zeros(shape, bool), np.zeros(shape, bool), field.copy()
    for row, (record, encoding, order) in enumerate(zip(records, encodings, orders, strict=True)):
        at = row, slice(len(order))
        start, end = np.array(encoding.offsets, int).reshape(-1, 2)[order].T
        ids[at], mask[at], ends[at] = np.array(encoding.ids, int)[order], True, end
        if record.spans:
            _, value_start, value_end, field_end = np.array(record.spans).T
            owner = np.searchsorted(field_end, end)
            content = np.array(encoding.special_tokens_mask)[order] == 0
            field[at] = np.where(content, owner, -1)
            column[at] = np.where(content, np.array(record.owners)[owner], -1)
            is_value[at] = content & (end > value_start[owner]) & (start < value_end[owner])
    return Tokens(*map(torch.from_numpy, (ids, mask, field, column, is_value, ends)))


def _in_windows(special: np.ndarray, context: int | None) -> np.ndarray:
    """The places of a text's tokens, with its opening and closing ones repeated for each window."""
    places = np.arange(len(special))
    if context is None or len(places) <= context:
        return places
    content = places[special == 0]
    opening, closing = places[: content[0]], places[content[-1] + 1 :]
    parts = np.array_split(content, -(-len(content) // (context - special.sum())))
    return np.concatenate([piece for part in parts for piece in (opening, part, closing)])


def field_lengths(tokens: Tokens, records: Sequence[Record]) -> dict[str, np.ndarray]:
    """Each field's median length over the records, in characters and in tokens."""
    # A mean would count the people with a longer word, such as the one "yes" among the "no"s.
    fields = int(tokens.column.max()) + 1
    characters = [
        np.bincount(r.owners, [s.end - s.start for s in r.spans], fields) for r in records
    ]
    counts = [
        np.bincount(column[column >= 0], minlength=fields) for column in tokens.column.numpy()
    ]
    return {"characters": np.median(characters, axis=0), "tokens": np.median(counts, axis=0)}


def field_means(
    per_token: Float[Tensor, "... tokens units"], field: Int[Tensor, " tokens"], fields: int
) -> Float[Tensor, "... fields units"]:
    """The mean over each field's span, for one record."""
    spans = (field == torch.arange(fields, device=field.device)[:, None]).to(per_token.dtype)
    return (spans / spans.sum(1, keepdim=True).clamp(min=1)) @ per_token


def cut_shares(tokenizer: Tokenizer, people: Cohort, context: int) -> tuple[pd.DataFrame, float]:
    """For each field, the share of records that lose some of its value; and their median length."""
    tokens = tokenize(tokenizer, people.records(), pad_id=0)
    # The closing special token keeps its place.
    lost = tokens.column.where(tokens.is_value, -1)[:, context - 1 :]
    shares = [float((lost == field).any(1).float().mean()) for field in range(len(people.fields))]
    fields = pd.DataFrame(people.fields).drop(columns="kind")
    return fields.assign(cut=shares), float(tokens.mask.sum(1).median())
