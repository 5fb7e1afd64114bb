"""One prediction, followed from the fields through the SAE's features."""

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
    it belongs to the SAE's error.
    """
    x, head = patient.points[:1], patient.classifier.head
    h, starts = patient.trunk(x)[0], patient.start_states
    logits = head(h.mean(0))
    target = int(logits.argmax())
    site = patient.feature_site(h, patient.line(x[0], h), target, sae, sae.encode(starts))
    psi, field = integrated_gradients(site)[0].to(h), patient.tokens.field[0, patient.content]
    by_field = psi.new_zeros(int(field.max()) + 1, psi.shape[1]).index_add(0, field, psi)
    change = log_odds(logits, target) - log_odds(head(starts[0].mean(0)), target)
    return by_field.detach().cpu(), target, float(change)
