"""Is an explanation true of the classifier? Its answers when fields are swapped or deleted."""

from dataclasses import dataclass

import pandas as pd
import torch
from jaxtyping import Bool, Float
from sklearn.metrics import average_precision_score
from torch import Tensor

from monosem.attribution.explanations import Explanations, concatenated
from monosem.attribution.games import Deleting, Masking, Swapping, ToReference, each_person
from monosem.attribution.patient import Reference, each_patient
from monosem.classifier.model import Classifier
from monosem.cohorts.study import Cohort
from monosem.core.game import (
    deletion_curve,
    faithfulness,
    falls,
    log_odds,
    pearson,
    random_subsets,
)
from monosem.core.seeds import generator
from monosem.core.storage import Tensors
from monosem.settings import AttributionSettings, FaithfulnessSettings
from monosem.stats import Key


@dataclass(frozen=True)
class Swaps(Tensors):
    """The fall in log-odds when a subset of a patient's fields takes a donor's values.

    A note's units are deleted instead, which counts as one donor.
    """

    subsets: Bool[Tensor, "patients subsets fields"]
    drops: Float[Tensor, "patients subsets donors"]

    def faithfulness(self, phi: Float[Tensor, "patients fields"]) -> Float[Tensor, " patients"]:
        """Against the mean drop over the donors."""
        return faithfulness(phi, self.subsets[..., : phi.shape[-1]], self.drops.mean(-1))

    def noise_ceiling(self) -> Float[Tensor, " patients"]:
        """The faithfulness that a perfect explanation can expect, given the donors' noise.

        With r the correlation of two halves of the donors, the mean of all has reliability
        2r / (1 + r) (Spearman–Brown), and the truth correlates with it by the square root of that.
        """
        first, second = self.drops.tensor_split(2, dim=-1)
        r = pearson(first.mean(-1), second.mean(-1)).clamp(min=0)
        return (2 * r / (1 + r)).sqrt()


def swap_fields(
    people: Cohort,
    classifier: Classifier,
    donors: Cohort,
    subsets: int | None,
    settings: FaithfulnessSettings,
    seed: int,
) -> Swaps:
    """The answers to this many random subsets or, with None, to each field alone."""
    if people.has_notes and subsets:
        return remove_units(people, classifier, subsets, settings, seed)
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


def remove_units(
    people: Cohort,
    classifier: Classifier,
    subsets: int,
    settings: FaithfulnessSettings,
    seed: int,
    mask_id: int | None = None,
) -> Swaps:
    """The answers when subsets of each note's units are deleted, or give way to a mask token."""
    parts, how = [], {} if mask_id is None else {"mask_id": mask_id}
    for (person, _, target), record in zip(
        each_person(people, classifier), people.records(), strict=True
    ):
        game = (Masking if how else Deleting)(classifier, record, rounded=True, **how)
        masks = random_subsets(
            subsets, game.units, settings.share, generator(seed, "swaps", person)
        )
        parts.append(Swaps(masks[None], falls(game, masks)[None, :, target, None]))
    return concatenated(parts)


def deletion_and_insertion(
    people: Cohort,
    explained: Explanations,
    counts: list[int],
    classifier: Classifier,
    reference: Reference,
    attribution: AttributionSettings,
) -> dict[Key, Float[Tensor, "patients 2 counts"]]:
    """The predicted class's probability as the highest-scored fields go, and as they come back.

    The last count stands for all of a record's units, however many it has.
    """
    scores = torch.stack(list(explained.of(people.labels.index).field_scores().values()), 1)
    patients, curves = each_patient(people, classifier, reference, attribution.alone(), 0), []
    for patient, phi in zip(patients, scores, strict=True):
        game = ToReference(patient, rounded=True)  # whole fields change: far more than rounding
        own = [round(count * game.units / counts[-1]) for count in counts]
        both = [deletion_curve(game, phi[:, : game.units], own, insert) for insert in (False, True)]
        curves.append(torch.stack(both, 1)[..., patient.target])
    return dict(zip(explained.scores, torch.stack(curves, 1), strict=True))


def expert_precision(
    explained: Explanations, people: Cohort
) -> dict[Key, Float[Tensor, " patients"]]:
    """The average precision with which each method's scores find the units that experts marked.

    It is undefined where the prediction is wrong, since the scores then explain another class than
    the experts do, and where no unit or every unit is marked.
    """
    people, scores = people.select(list(explained.patients)), explained.field_scores()
    assert people.evidence is not None
    note = [field.kind for field in people.fields].index("note")
    right = explained.predicted == torch.tensor(people.targets())
    found = {key: torch.full((len(people),), torch.nan) for key in scores}
    for row, (record, passages) in enumerate(zip(people.records(), people.evidence, strict=True)):
        marked = {
            unit: any(first < end and start < last for first, last in passages)
            for unit, (start, end) in enumerate(record.cell_offsets())
            if record.owners[unit] == note and unit < explained.has_field.shape[1]
        }
        if right[row] and len(set(marked.values())) > 1:
            for key, phi in scores.items():
                truth = list(marked.values())
                found[key][row] = average_precision_score(truth, phi[row, list(marked)])
    return found


def agreement(explained: Explanations, route: str) -> pd.DataFrame:
    """The mean over patients of the correlation between two methods' field scores."""
    own = {m: s for (m, by), s in explained.scores.items() if by == route}
    phi = torch.stack([explained.by_field(scores)[:, 0] for scores in own.values()])
    each = (
        own[:, present] for own, present in zip(phi.unbind(1), explained.has_field, strict=True)
    )
    r = torch.stack([pearson(own[:, None], own[None]) for own in each]).nanmean(0)
    return pd.DataFrame(r.numpy(), index=list(own), columns=list(own))


def completeness_error(explained: Explanations, method: str, from_baselines: bool) -> float:
    """Σ |sum of scores − change in log-odds| / Σ |change|, over patients, by `position`."""
    changes = []
    for logits, starts in zip(explained.logits[:, 0], explained.start_logits, strict=True):
        target, start = int(logits.argmax()), starts[1:] if from_baselines else starts[:1]
        changes.append(log_odds(logits, target) - log_odds(start, target).mean())
    change, total = torch.stack(changes), explained.scores[method, "position"][:, 0].sum(-1)
    return float((total - change).abs().sum() / change.abs().sum())
