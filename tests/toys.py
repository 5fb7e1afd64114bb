"""Small cohorts and models that several tests share."""

import numpy as np
import pandas as pd
import torch

from monosem.classifier.model import Classifier
from monosem.cohorts.study import Cohort
from monosem.cohorts.text import Field
from monosem.sae.model import VARIANTS

FIELDS = (
    Field("age", "age", "Demographics", "number"),
    Field("home", "lives in", "Demographics", "category"),
    Field("recall", "words recalled", "Memory", "number"),
    Field("pulse", "pulse", "Vital signs", "number"),
)
HOMES = ("town", "a small village", "a home for the very old")


def toy_cohort(people=60, classes=("well", "ill"), seed=0):
    """Recall alone tells the classes apart. Records differ in length."""
    draws = np.random.default_rng(seed)
    ids = pd.Index([f"p{i:03}" for i in range(people)])
    target = np.arange(people) % len(classes)
    columns = {
        "age": draws.integers(60, 90, people),
        "home": draws.choice(HOMES, people),
        "recall": 8 - 3 * target + draws.integers(0, 2, people),
        "pulse": draws.integers(55, 110, people),
    }
    parts = np.array(["train", "train", "train", "validation", "test"])[np.arange(people) % 5]
    labels = pd.Series(np.array(classes)[target], ids)
    values = pd.DataFrame(columns, ids).astype(str)
    return Cohort("toy", FIELDS, classes, values, labels, pd.Series(parts, ids))


def toy_classifier(cohort, encoder="tiny-modernbert", dtype=torch.float32):
    """Random weights, large enough for the network to be far from linear."""
    classifier = Classifier.untrained(encoder, cohort, seed=0)
    for weight in classifier.parameters():
        weight += (0.15 * torch.randn(weight.shape)).to(weight)
    return classifier.to("cpu", dtype)


def toy_sae(width=32, variant="topk", dtype=torch.float32):
    torch.manual_seed(1)
    sae = VARIANTS[variant](width, 2 * width, 6).requires_grad_(False)
    sae.encoder += 0.1 * torch.randn_like(sae.encoder)
    sae.centre, sae.scale = 0.2 * torch.randn(width), torch.tensor(0.7)
    return sae.to(dtype)


class Additive:
    """Log-odds that are a weighted sum of the numbers in the text."""

    weights = np.array([0.05, 0, 0.4, -0.02])

    def odds(self, numbers):
        return numbers @ self.weights + 20

    def logits(self, records, rounded=False):
        cells = [[r.text[s.value_start : s.value_end] for s in r.spans] for r in records]
        numbers = np.array([[float(c) if c.isdigit() else 0 for c in row] for row in cells])
        return torch.tensor(np.c_[np.zeros(len(cells)), self.odds(numbers)]).float()


def numbers_of(people):
    return people.values.assign(home=0).astype(float).to_numpy()
