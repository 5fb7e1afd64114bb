"""One prediction, followed from the fields through the SAE's features."""

import torch
from jaxtyping import Float
from torch import Tensor

from monosem.attribution.methods import integrated_gradients
from monosem.attribution.patient import Patient
from monosem.classifier.odds import log_odds
from monosem.sae.model import SparseAutoencoder


def trace(
    patient: Patient, sae: SparseAutoencoder
) -> tuple[Float[Tensor, "fields features"], int, float]:
    """Integrated Gradients of each feature on each field's span, and the predicted class.

    The last is the change in that class's log-odds from the reference. What the scores leave of
    it belongs to the SAE's error, and to the special tokens if blocks follow the layer.
    """
    h, starts, target = patient.states[0], patient.start_states, patient.target
    line = patient.line(patient.points[0], h)
    site = patient.feature_site(h, line, target, sae, patient.features(starts, sae))
    psi, field = integrated_gradients(site)[0].to(h), patient.tokens.field[0, patient.content]
    by_field = psi.new_zeros(int(field.max()) + 1, psi.shape[1]).index_add(0, field, psi)
    own, start = log_odds(patient.logits(torch.stack([h, starts[0]])), target)
    return by_field.detach().cpu(), target, float(own - start)
