"""Small cohorts and models that several tests share."""

import numpy as np
import pandas as pd
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, PreTrainedTokenizerFast

from monosem.classifier.encoders import load_tokenizer
from monosem.classifier.model import Classifier
from monosem.cohorts.study import Cohort, Field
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


def saved_classifier(folder, cohort, kind, labels=None, **options):
    """A transformers sequence classifier of three blocks, with random weights, as users save it."""
    tokenizer = load_tokenizer("tiny-bert", (record.text for record in cohort.records()))
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 64, "hidden_dim": 64, "embedding_size": 32, "pad_token_id": 0}
    sizes |= dict.fromkeys(["bos_token_id", "cls_token_id"], 2)
    sizes |= dict.fromkeys(["eos_token_id", "sep_token_id"], 3)
    config = AutoConfig.for_model(kind, vocab_size=tokenizer.get_vocab_size(), **sizes | options)
    config.id2label = dict(enumerate(labels or cohort.classes))
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_config(config).requires_grad_(False)
    for weight in model.parameters():
        weight += 0.15 * torch.randn(weight.shape)
    model.save_pretrained(folder)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(folder)
    return str(folder)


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
