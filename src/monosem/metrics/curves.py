"""Deletion and insertion: setting fields to the reference, in an explanation's order."""

import torch
from jaxtyping import Float
from torch import Tensor

from monosem.attribution.patient import Patient
from monosem.devices import mixed_precision


def steps(fields: int, intervals: int) -> list[int]:
    """Evenly spaced counts of fields, from none to all."""
    return torch.linspace(0, fields, min(fields, intervals) + 1).round().long().tolist()


@torch.no_grad()
def deletion_and_insertion(
    patient: Patient, phi: Float[Tensor, "methods fields"], counts: list[int]
) -> Float[Tensor, "2 methods counts"]:
    """The predicted class's probability as the highest-scored fields go, and as they come back."""
    rank = phi.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
    top = rank[:, None] < torch.tensor(counts)[:, None]
    # Methods often agree, so each set of fields is read once.
    kept, place = torch.stack([~top, top]).flatten(0, 2).unique(dim=0, return_inverse=True)
    x, field = patient.points[:1], patient.tokens.field[0]
    own = kept.to(x.device)[:, field.clamp(min=0), None]
    inputs = (x.where(part, patient.starts[:1]) for part in own.split(patient.per_pass))
    logits = []
    for part in inputs:
        with mixed_precision(x.device):  # whole fields change, which is far more than rounding
            h = patient.trunk(part)
        logits.append(patient.logits(h.to(x.dtype)))
    return torch.cat(logits).softmax(-1).cpu()[place, patient.target].view(2, len(phi), len(counts))


def area(curves: Float[Tensor, "... counts"], counts: list[int]) -> Float[Tensor, "..."]:
    """The area under a curve, with the share of fields running from 0 to 1."""
    return torch.trapezoid(curves, torch.tensor(counts) / counts[-1])
