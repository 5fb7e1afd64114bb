"""A group's token scores, with what the metrics need to judge them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import pad

from monosem.tensors import load_tensors, save_tensors

Key = tuple[str, str]  # method and route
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

    def __len__(self) -> int:
        return len(self.patients)

    @property
    def predicted(self) -> Int[Tensor, " patients"]:
        """The class that the scores explain."""
        return self.logits[:, 0].argmax(-1)

    def by_field(self, scores: Scores) -> Float[Tensor, "patients points fields"]:
        """The sum over each field's span."""
        fields = torch.arange(int(self.field.max()) + 1, device=scores.device)
        spans = (self.field[..., None] == fields).to(scores.dtype)
        return torch.stack([point[:, None] @ spans for point in scores.unbind(1)], 1)[:, :, 0]

    def on_tokens(self, phi: Float[Tensor, "patients points fields"]) -> Scores:
        """Field scores, shared equally among each value's tokens. Absent points are undefined."""
        places = self.field.clamp(min=0)
        counts = torch.zeros_like(phi[:, 0]).scatter_add(1, places, self.is_value.to(phi.dtype))
        shares = (phi / counts[:, None]).take_along_dim(places[:, None], 2)
        absent = (0, 0, 0, self.logits.shape[1] - phi.shape[1])
        return pad(shares.where(self.is_value[:, None], 0), absent, value=torch.nan)

    def field_scores(self) -> dict[Key, Float[Tensor, "patients fields"]]:
        """Each method's scores for the patients' own records."""
        return {key: self.by_field(scores[:, :1])[:, 0] for key, scores in self.scores.items()}

    def with_scores(self, scores: Mapping[Key, Scores]) -> "Explanations":
        """The same patients, with these scores instead."""
        return replace(self, scores=dict(scores))

    def of(self, patients: Iterable[str]) -> "Explanations":
        """The patients with these ids, in this order."""
        return self.rows(torch.tensor([self.patients.index(patient) for patient in patients]))

    def rows(self, rows: Tensor, device: torch.device | None = None) -> "Explanations":
        """Some of the patients."""
        return Explanations(
            patients=tuple(self.patients[row] for row in rows.tolist()),
            scores={key: scores[rows].to(device) for key, scores in self.scores.items()},
            **{name: tensor[rows].to(device) for name, tensor in self._tensors().items()},
        )

    def save(self, path: Path) -> None:
        """Everything in one file."""
        scores = {str(i): scores for i, scores in enumerate(self.scores.values())}
        save_tensors(path, self._tensors() | scores, patients=self.patients, keys=list(self.scores))

    @classmethod
    def load(cls, *paths: Path) -> "Explanations":
        """What `save` wrote. Several files of one group give all their scores."""
        scores: dict[Key, Scores] = {}
        for path in paths:
            tensors, about = load_tensors(path)
            scores |= {
                (m, route): tensors.pop(str(i)) for i, (m, route) in enumerate(about["keys"])
            }
        return cls(patients=tuple(about["patients"]), scores=scores, **tensors)

    def _tensors(self) -> dict[str, Tensor]:
        return {name: held for name, held in vars(self).items() if isinstance(held, Tensor)}
