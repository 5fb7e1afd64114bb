"""Records as tokens, each of which knows its field."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from jaxtyping import Bool, Float, Int
from tokenizers import Tokenizer
from torch import Tensor

from monosem.cohorts.study import Cohort, Record
from monosem.core.devices import tokens_per_pass


@dataclass(frozen=True)
class Tokens:
    """Records padded on the right to the longest."""

    ids: Int[Tensor, "records tokens"]
    mask: Bool[Tensor, "records tokens"]  # false on padding
    field: Int[Tensor, "records tokens"]  # -1 on special tokens and padding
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


def tokenize(tokenizer: Tokenizer, records: Sequence[Record], pad_id: int) -> Tokens:
    """Every token of every record. A token belongs to the field that holds its last character."""
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True  # "[SEP]" in a cell is text, not a separator
    encodings = tokenizer.encode_batch([record.text for record in records])
    shape = (len(records), max(map(len, encodings)))
    ids, field, ends = np.full(shape, pad_id), np.full(shape, -1), np.zeros(shape, int)
    mask, is_value = np.zeros(shape, bool), np.zeros(shape, bool)
    for row, (record, encoding) in enumerate(zip(records, encodings, strict=True)):
        at = row, slice(len(encoding))
        start, end = np.array(encoding.offsets).T
        _, value_start, value_end, field_end = np.array(record.spans).T
        owner = np.searchsorted(field_end, end)
        content = np.array(encoding.special_tokens_mask) == 0
        ids[at], mask[at], ends[at] = encoding.ids, True, end
        field[at] = np.where(content, owner, -1)
        is_value[at] = content & (end > value_start[owner]) & (start < value_end[owner])
    return Tokens(*map(torch.from_numpy, (ids, mask, field, is_value, ends)))


def field_lengths(tokens: Tokens, records: Sequence[Record]) -> dict[str, np.ndarray]:
    """Each field's median length over the records, in characters and in tokens."""
    # A mean would count the people with a longer word, such as the one "yes" among the "no"s.
    characters = np.median([[span.end - span.start for span in r.spans] for r in records], axis=0)
    counts = [field[field >= 0].bincount(minlength=len(characters)) for field in tokens.field]
    return {"characters": characters, "tokens": np.median(torch.stack(counts).numpy(), axis=0)}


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
    lost = tokens.field.where(tokens.is_value, -1)[:, context - 1 :]
    shares = [float((lost == field).any(1).float().mean()) for field in range(len(people.fields))]
    fields = pd.DataFrame(people.fields).drop(columns="kind")
    return fields.assign(cut=shares), float(tokens.mask.sum(1).median())
