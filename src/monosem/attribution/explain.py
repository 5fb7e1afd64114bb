"""Explanations of a group of people, with the two controls."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from monosem.attribution.attention import attention_scores
from monosem.attribution.explanations import Explanations, Key
from monosem.attribution.methods import Method
from monosem.attribution.patient import Patient, each_patient
from monosem.attribution.reference import Reference
from monosem.attribution.routes import token_scores
from monosem.attribution.settings import AttributionSettings
from monosem.classifier.model import Classifier
from monosem.cohorts.study import Cohort
from monosem.sae.model import SparseAutoencoder
from monosem.seeds import derive


def controls(field: Tensor, is_value: Tensor, points: int, seed: int) -> dict[Key, Tensor]:
    """`random` is drawn afresh at each point. `constant` always names the first field."""
    draws = torch.Generator().manual_seed(derive(seed, "random"))
    first = (field == 0).float()
    return {
        ("random", "input"): torch.randn(points, len(field), generator=draws) * is_value,
        ("constant", "input"): (first / first.sum()).repeat(points, 1),
    }


def explain(
    classifier: Classifier,
    sae: SparseAutoencoder,
    people: Cohort,
    reference: Reference,
    methods: Mapping[str, Method],
    routes: Collection[str],
    settings: AttributionSettings,
    seed: int,
    group: str = "",
) -> Explanations:
    """Every method's scores by every route, for each person and their neighbours.

    A person who is in several groups gets another random control in each.
    """
    facts, scores = [], []
    for patient in each_patient(Patient, classifier, people, reference, settings, seed):
        tokens = patient.tokens.to(torch.device("cpu"))
        found, logits = token_scores(patient, sae, methods, routes)
        attended = attention_scores(patient, sae)
        found["transmm", "position"] = attended["transmm"]
        found["gated_attention", "sae"] = attended["gated_attention"]
        field, is_value = tokens.field[tokens.content], tokens.is_value[tokens.content]
        scores.append(found | controls(field, is_value, len(logits), derive(patient.seed, group)))
        x = patient.points[:, patient.content].flatten(1).cpu()
        facts.append(
            {
                "field": field,
                "is_value": is_value,
                "end": tokens.end[tokens.content],
                "logits": logits,
                "start_logits": patient.logits(patient.start_states).cpu(),
                "distance": (x[1:] - x[0]).norm(dim=1) / x[0].norm(),
            }
        )
    return Explanations(
        patients=tuple(people.labels.index),
        scores={key: pad_sequence([s[key].T for s in scores], True).mT for key in scores[0]},
        **{
            name: pad_sequence([fact[name] for fact in facts], True, -1 if name == "field" else 0)
            for name in facts[0]
        },
    )
