"""A group's token scores, with what the metrics need to judge them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import pad

from monosem.core.storage import load_tensors, save_tensors
from monosem.errors import UserError
from monosem.stats import Key

Scores = Float[Tensor, "patients points tokens"]  # point 0 is the patient; neighbours follow


@dataclass(frozen=True)
class Explanations:
    """Only the fields' tokens are here. Shorter records are padded with zero scores."""

    patients: tuple[str, ...]
    field: Int[Tensor, "patients tokens"]  # -1 on padding
    is_value: Bool[Tensor, "patients tokens"]
    end: Int[Tensor, "patients tokens"]  # the character at which each token ends
    logits: Float[Tensor, "patients points classes"]
    start_logits: Float[Tensor, "patients starts classes"]  # at x̄, then at the baselines
    distance: Float[Tensor, "patients neighbours"]  # ‖x − x′‖ / ‖x‖
    scores: dict[Key, Scores]
    has_notes: bool = False  # then a "field" is a word or a sentence, and is not everybody's

    def __len__(self) -> int:
        return len(self.patients)

    @property
    def predicted(self) -> Int[Tensor, " patients"]:
        """The class that the scores explain."""
        return self.logits[:, 0].argmax(-1)

    @property
    def has_field(self) -> Bool[Tensor, "patients fields"]:
        """False on the padding of a record with fewer fields than others."""
        last = self.field.amax(1, keepdim=True)
        return torch.arange(int(last.max()) + 1, device=last.device) <= last

    def by_field(self, scores: Scores) -> Float[Tensor, "patients points fields"]:
        """The sum over each field's span."""
        fields = torch.arange(int(self.field.max()) + 1, device=scores.device)
        if self.has_notes:  # a matrix of tokens by words would grow as the square of the length
            sums = scores.new_zeros(*scores.shape[:2], len(fields) + 1)
            return sums.scatter_add(2, (self.field + 1)[:, None].expand_as(scores), scores)[..., 1:]
        spans = (self.field[..., None] == fields).to(scores.dtype)
        return torch.stack([point[:, None] @ spans for point in scores.unbind(1)], 1)[:, :, 0]

    def field_scores(self) -> dict[Key, Float[Tensor, "patients fields"]]:
        """Each method's scores for the patients' own records."""
        return {key: self.by_field(scores[:, :1])[:, 0] for key, scores in self.scores.items()}

    def with_scores(
        self, scores: Mapping[Key, Tensor], of_fields: Collection[Key] = ()
    ) -> "Explanations":
        """The same patients, with these scores instead, of their tokens or of their fields.

        A field's score is shared equally among its value's tokens. Absent points are undefined.
        The shape tells which is meant, but a note may have as many words as tokens: `of_fields`
        settles that.
        """
        spread = {key: self._on_tokens(key, s, key in of_fields) for key, s in scores.items()}
        return replace(self, scores=spread)

    def _on_tokens(self, key: Key, phi: Tensor, of_fields: bool) -> Scores:
        sizes = {"tokens": self.field.shape[1], "fields": self.has_field.shape[1]}
        if phi.ndim != 3 or phi.shape[-1] not in sizes.values():
            raise UserError(
                f"The method {key[0]!r} returned shape {tuple(phi.shape[1:])}. It must return a "
                f"row a point, of {sizes['tokens']} tokens or {sizes['fields']} fields."
            )
        if of_fields or phi.shape[-1] != sizes["tokens"]:
            places, values = self.field.clamp(min=0), self.is_value.to(phi.dtype)
            counts = torch.zeros_like(phi[:, 0]).scatter_add(1, places, values)
            shares = (phi / counts[:, None]).take_along_dim(places[:, None], 2)
            phi = shares.where(self.is_value[:, None], 0)
        return pad(phi, (0, 0, 0, self.logits.shape[1] - phi.shape[1]), value=torch.nan)

    def only(self, methods: Collection[str | Key]) -> "Explanations":
        """The scores of these methods: by every route, or by the one that is named with them."""
        kept = {key: s for key, s in self.scores.items() if key in methods or key[0] in methods}
        return replace(self, scores=kept)

    def of(self, patients: Iterable[str]) -> "Explanations":
        """The patients with these ids, in this order."""
        return self.rows(torch.tensor([self.patients.index(patient) for patient in patients]))

    def rows(self, rows: Tensor, device: torch.device | None = None) -> "Explanations":
        """Some of the patients."""
        return replace(
            self,
            has_notes=self.has_notes,
            patients=tuple(self.patients[row] for row in rows.tolist()),
            scores={key: scores[rows].to(device) for key, scores in self.scores.items()},
            **{name: tensor[rows].to(device) for name, tensor in self._tensors().items()},
        )

    def save(self, path: Path) -> None:
        """Everything in one file."""
        scores = {str(i): scores for i, scores in enumerate(self.scores.values())}
        about = {"patients": self.patients, "keys": list(self.scores), "has_notes": self.has_notes}
        save_tensors(path, self._tensors() | scores, **about)

    @classmethod
    def load(cls, *paths: Path) -> "Explanations":
        """What `save` wrote. Several files of one group give all their scores."""
        scores: dict[Key, Scores] = {}
        for path in paths:
            tensors, about = load_tensors(path)
            scores |= {
                (m, route): tensors.pop(str(i)) for i, (m, route) in enumerate(about["keys"])
            }
        has_notes = about.get("has_notes", False)
        return cls(patients=tuple(about["patients"]), scores=scores, has_notes=has_notes, **tensors)

    def _tensors(self) -> dict[str, Tensor]:
        return {name: held for name, held in vars(self).items() if isinstance(held, Tensor)}


def concatenated(parts: Sequence[Any], padding: int = 0) -> Any:
    """Several groups' results as one. People are the first axis, and the last one is padded."""
    first = parts[0]
    if isinstance(first, Tensor):
        width = max(part.shape[-1] for part in parts) if first.ndim > 1 else None
        return torch.cat(
            [pad(p, (0, width - p.shape[-1]), value=padding) if width else p for p in parts]
        )
    if isinstance(first, bool):
        return first
    if isinstance(first, pd.DataFrame):
        return pd.concat(parts, ignore_index=True)
    if isinstance(first, dict):
        return {
            k: concatenated([part[k] for part in parts], -1 if k == "field" else 0) for k in first
        }
    if is_dataclass(first):
        return type(first)(**concatenated([vars(part) for part in parts]))  # type: ignore[misc]
    return type(first)(item for part in parts for item in part)
