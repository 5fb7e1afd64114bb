"""Asking the classifier about records in which some fields come from another patient."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from monosem.classifier.model import Classifier
from monosem.classifier.odds import log_odds
from monosem.classifier.rewrite import rewritten_logits
from monosem.cohorts.study import Cohort
from monosem.metrics.faithfulness import Swaps
from monosem.metrics.settings import FaithfulnessSettings
from monosem.progress import progress
from monosem.seeds import derive, generator


def donor_pools(cohort: Cohort, seed: int) -> tuple[Cohort, Cohort]:
    """The donors that score an explanation, and the people whom FEO may learn from.

    A third of the training part scores, so that FEO has not met those donors. Out of
    distribution nothing is learnt, and the whole reference part scores.
    """
    fitting = cohort.fitting()
    order = sorted(fitting.labels.index, key=lambda p: (fitting.labels[p], derive(seed, "pool", p)))
    scoring = set(order[::3] if (fitting.parts == "train").any() else order)
    scores = fitting.labels.index.isin(scoring)
    return fitting.select(fitting.labels.index[scores]), fitting.select(
        fitting.labels.index[~scores]
    )


def random_subsets(count: int, fields: int, share: float, draws: np.random.Generator) -> np.ndarray:
    """Subsets of one size, as rows of a mask."""
    swapped = np.arange(fields) < max(1, round(share * fields))
    return draws.permuted(np.tile(swapped, (count, 1)), axis=1)


def swap_fields(
    classifier: Classifier,
    people: Cohort,
    donors: Cohort,
    subsets: int,
    settings: FaithfulnessSettings,
    seed: int,
) -> Swaps:
    """The classifier's answers, which every method is then scored against."""
    masks, drops = [], []
    for person in progress(people.labels.index, "swapping fields"):
        draws = generator(seed, "swaps", person)
        mask = random_subsets(subsets, len(people.fields), settings.share, draws)
        masks.append(torch.from_numpy(mask))
        drops.append(_drops(classifier, people.select([person]), mask, donors, settings, draws))
    return Swaps(torch.stack(masks), torch.stack(drops))


def reliance(
    classifier: Classifier,
    people: Cohort,
    donors: Cohort,
    settings: FaithfulnessSettings,
    seed: int,
) -> Float[Tensor, "patients fields"]:
    """The mean fall in log-odds when one field alone takes a donor's value."""
    alone, drops = np.eye(len(people.fields), dtype=bool), []
    for person in progress(people.labels.index, "swapping single fields"):
        draws = generator(seed, "reliance", person)
        drops.append(_drops(classifier, people.select([person]), alone, donors, settings, draws))
    return torch.stack(drops).mean(-1)


def _drops(
    classifier: Classifier,
    person: Cohort,
    masks: np.ndarray,
    donors: Cohort,
    settings: FaithfulnessSettings,
    draws: np.random.Generator,
) -> Float[Tensor, "subsets donors"]:
    own = person.values.to_numpy(dtype=object)
    chosen = draws.integers(len(donors), size=(len(masks), settings.donors))
    given = donors.values.iloc[chosen.ravel()].to_numpy(dtype=object)
    rows = np.vstack([own, np.where(masks.repeat(settings.donors, 0), given, own)])
    logits = rewritten_logits(classifier, person.fields, rows)
    odds = log_odds(logits, int(classifier.logits(person.records()).argmax()))  # unrounded
    return (odds[0] - odds[1:]).view(len(masks), -1)
