"""What the classifier does when fields take a donor's values: the test of faithfulness."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from monosem.attribution.games import Swapping, each_person
from monosem.classifier.model import Classifier
from monosem.cohorts.study import Cohort
from monosem.core.game import faithfulness, falls, pearson, random_subsets
from monosem.core.seeds import generator
from monosem.core.storage import load_tensors, save_tensors
from monosem.settings import FaithfulnessSettings


@dataclass(frozen=True)
class Swaps:
    """The fall in log-odds when a subset of a patient's fields takes a donor's values."""

    subsets: Bool[Tensor, "patients subsets fields"]
    drops: Float[Tensor, "patients subsets donors"]

    def rows(self, rows: np.ndarray) -> "Swaps":
        """Some of the patients."""
        return Swaps(self.subsets[rows], self.drops[rows])

    def faithfulness(self, phi: Float[Tensor, "patients fields"]) -> Float[Tensor, " patients"]:
        """Against the mean drop over the donors."""
        return faithfulness(phi, self.subsets, self.drops.mean(-1))

    def noise_ceiling(self) -> Float[Tensor, " patients"]:
        """The faithfulness that a perfect explanation can expect, given the donors' noise.

        With r the correlation of two halves of the donors, the mean of all has reliability
        2r / (1 + r) (Spearman–Brown), and the truth correlates with it by the square root of that.
        """
        first, second = self.drops.tensor_split(2, dim=-1)
        r = pearson(first.mean(-1), second.mean(-1)).clamp(min=0)
        return (2 * r / (1 + r)).sqrt()

    def save(self, path: Path) -> None:
        """Both tensors in one file."""
        save_tensors(path, vars(self))

    @classmethod
    def load(cls, path: Path) -> "Swaps":
        """What `save` wrote."""
        return cls(**load_tensors(path)[0])


def swap_fields(
    people: Cohort,
    classifier: Classifier,
    donors: Cohort,
    subsets: int | None,
    settings: FaithfulnessSettings,
    seed: int,
) -> Swaps:
    """The answers to this many random subsets or, with None, to each field alone."""
    masks, drops, fields = [], [], len(people.fields)
    for person, own, target in each_person(people, classifier):
        draws = generator(seed, "swaps" if subsets else "reliance", person)
        alone = torch.eye(fields, dtype=torch.bool)
        masks.append(random_subsets(subsets, fields, settings.share, draws) if subsets else alone)
        swapped = masks[-1].repeat_interleave(settings.donors, 0)
        given = donors.values.iloc[draws.integers(len(donors), size=len(swapped))]
        game = Swapping(classifier, people.fields, own, given.to_numpy(dtype=object))
        drops.append(falls(game, swapped)[:, target].view(-1, settings.donors))
    return Swaps(torch.stack(masks), torch.stack(drops))
