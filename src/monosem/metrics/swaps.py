"""Asking the classifier about records in which some fields come from another patient."""

import numpy as np
import torch

from monosem.classifier.model import Classifier
from monosem.classifier.odds import log_odds
from monosem.cohorts.study import Cohort
from monosem.cohorts.text import write_record
from monosem.metrics.faithfulness import Swaps
from monosem.metrics.settings import FaithfulnessSettings
from monosem.progress import progress
from monosem.seeds import generator


def swap_fields(
    classifier: Classifier,
    people: Cohort,
    donors: Cohort,
    subsets: int,
    settings: FaithfulnessSettings,
    seed: int,
) -> Swaps:
    """The classifier's answers, which every method is then scored against."""
    fields = len(people.fields)
    swapped = np.arange(fields) < max(1, round(settings.share * fields))
    pool = donors.values.to_numpy(dtype=object)
    masks, drops = [], []
    for person in progress(people.labels.index, "swapping fields"):
        own = people.values.loc[person].to_numpy(dtype=object)
        draws = generator(seed, "swaps", person)
        mask = draws.permuted(np.tile(swapped, (subsets, 1)), axis=1)
        given = pool[draws.integers(len(pool), size=(subsets, settings.donors))]
        rows = [tuple(own), *map(tuple, np.where(mask[:, None], given, own).reshape(-1, fields))]
        # Each text is read once, so a swap that changes nothing has a drop of exactly zero.
        place = {row: i for i, row in enumerate(dict.fromkeys(rows))}
        logits = classifier.logits([write_record(people.fields, row) for row in place])
        odds = log_odds(logits, int(logits[0].argmax()))[[place[row] for row in rows]]
        masks.append(torch.from_numpy(mask))
        drops.append((odds[0] - odds[1:]).view(subsets, -1))
    return Swaps(torch.stack(masks), torch.stack(drops))
