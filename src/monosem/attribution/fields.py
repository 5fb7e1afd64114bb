"""Methods that score whole fields by asking the classifier, through Captum."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import torch
from captum.attr import FeatureAblation, ShapleyValueSampling
from jaxtyping import Float
from torch import Tensor

from monosem.attribution.explanations import Explanations, Key
from monosem.attribution.patient import Patient
from monosem.classifier.model import Classifier
from monosem.classifier.odds import log_odds
from monosem.classifier.rewrite import rewritten_logits
from monosem.cohorts.study import Cohort
from monosem.progress import progress
from monosem.seeds import derive, generator

FieldMethod = Callable[[Patient], Float[Tensor, "points fields"]]


def explain_fields(
    patients: Iterable[Patient], methods: Mapping[Key, FieldMethod], like: Explanations
) -> Explanations:
    """These methods' scores, for the patients and neighbours that `like` holds."""
    found = [[method(patient).cpu() for method in methods.values()] for patient in patients]
    stacked = zip(methods, zip(*found, strict=True), strict=True)
    return like.with_scores({key: like.on_tokens(torch.stack(phi)) for key, phi in stacked})


def occlusion(patient: Patient) -> Float[Tensor, "points fields"]:
    """The fall in log-odds when one field's span is set to the reference."""
    field, target = patient.tokens.field, patient.target
    # Special tokens equal the reference already, so they may count as the first field's.
    groups, fields = field.clamp(min=0)[..., None], torch.arange(int(field.max()) + 1).to(field)
    first = (field[0] == fields[:, None]).int().argmax(1)  # Captum repeats a score over its span
    ablation = FeatureAblation(lambda x: log_odds(patient.logits(patient.trunk(x)), target))
    options = {"feature_mask": groups, "perturbations_per_eval": patient.per_pass}
    scores = [ablation.attribute(x, patient.starts[:1], **options) for x in patient.points.split(1)]
    return torch.cat(scores)[:, first, 0]


def shapley_samples(
    classifier: Classifier, people: Cohort, donors: Cohort, permutations: int, seed: int
) -> Float[Tensor, "patients permutations fields"]:
    """Each field's gain in log-odds as a donor's record turns into the patient's, in random order.

    Each order has a donor of its own. The mean over them estimates the Shapley values.
    """
    samples, pool = [], donors.values.to_numpy(dtype=object)
    for person in progress(people.labels.index, "Shapley values"):
        own = people.values.loc[person].to_numpy(dtype=object)
        target = int(classifier.logits(people.select([person]).records()).argmax())
        given = pool[generator(seed, "shapley", person).integers(len(pool), size=permutations)]

        def odds(kept: Tensor, own: np.ndarray, donor: np.ndarray, target: int) -> Tensor:
            rows = np.where(kept.bool().numpy(), own, donor)
            return log_odds(rewritten_logits(classifier, people.fields, rows), target)

        with torch.random.fork_rng(devices=[]):  # Captum draws the orders from the global state
            torch.manual_seed(derive(seed, "shapley", person))
            gains = [
                ShapleyValueSampling(odds).attribute(
                    torch.ones(1, len(own)),
                    additional_forward_args=(own, donor, target),
                    n_samples=1,
                    perturbations_per_eval=len(own),
                )
                for donor in given
            ]
        samples.append(torch.cat(gains))
    return torch.stack(samples)
