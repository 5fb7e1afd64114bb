"""Attribution one block before the chosen layer, where the tail is further from linear."""

from collections.abc import Mapping

from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from monosem.attribution.explanations import Key, Scores
from monosem.attribution.methods import Method
from monosem.attribution.patient import Patient, each_patient
from monosem.attribution.reference import Reference
from monosem.attribution.routes import unit_sums
from monosem.attribution.settings import AttributionSettings
from monosem.classifier.model import Classifier
from monosem.cohorts.study import Cohort


def earlier_scores(
    classifier: Classifier,
    people: Cohort,
    reference: Reference,
    methods: Mapping[str, Method],
    settings: AttributionSettings,
    seed: int,
) -> dict[Key, Scores]:
    """Each method's token scores by `position`, for the patients alone and no neighbour."""
    scores: dict[str, list[Tensor]] = {name: [] for name in methods}
    earlier = classifier.at(classifier.layer - 1)
    for patient in each_patient(Patient, earlier, people, reference, settings.alone(), seed):
        x, h = patient.points[0], patient.states[0]
        site = patient.unit_site(h, patient.line(x, h), patient.target, by_token=True)
        for name, method in methods.items():
            scores[name].append(unit_sums(method(site).detach()[0]).to("cpu", h.dtype))
    return {(name, "position"): pad_sequence(rows, True)[:, None] for name, rows in scores.items()}
