"""The peers, each called as its documentation shows.

They are given monosem's `Classifier`, so both sides read the same windows by the same kernels.
"""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer

from benchmarks.harness import ROOT, timed

sys.path.append(str(ROOT / "src"))  # monosem is not installed beside the peers

from monosem.attribution.games import Deleting  # noqa: E402
from monosem.classifier.model import Classifier  # noqa: E402
from monosem.classifier.tokens import tokenize  # noqa: E402
from monosem.cohorts.study import UNITS, note_record  # noqa: E402
from monosem.core.game import log_odds  # noqa: E402

WARM_UP = note_record("Cells grew. Few of them died.")
BUDGETS = {"word": 500, "sentence": 64}  # shapiq's passes


def each_text(explain, texts):
    """CPU seconds for a text, and the scores under `unit/number`. `explain` gives them by unit."""
    explain(WARM_UP)
    seconds, found = timed(lambda: [explain(note_record(t)) for t in texts], 1, time.process_time)
    scores = {f"{u}/{n}": np.asarray(own[u]) for n, own in enumerate(found) for u in own}
    return seconds / len(texts), scores


def by_both_units(record, word, scores):
    """Sums over each word and each sentence. `word` says which word each score belongs to."""
    word = np.asarray(word)
    words = np.bincount(word[word >= 0], np.asarray(scores)[word >= 0], len(record.spans))
    return {"word": words, "sentence": np.bincount(record.sentences, words)}


def shap_text(model, texts):
    """The Partition explainer on the model's own tokenizer: 500 passes, with [MASK]."""
    import shap
    from transformers import PreTrainedTokenizerFast

    classifier = Classifier.load(Path(model))
    steps = json.loads(classifier.tokenizer.to_str())
    masker = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(steps)), mask_token="[MASK]"
    )
    for token in steps["added_tokens"]:  # SHAP writes it into the text, where it would be a word
        token["special"] = token["content"] != "[MASK]"
    classifier.tokenizer = Tokenizer.from_str(json.dumps(steps))

    def odds(strings):
        return log_odds(classifier.logits([note_record(str(s)) for s in strings]), 1).numpy()

    explainer = shap.Explainer(odds, masker)

    def explain(record):
        word = tokenize(classifier.tokenizer, [record], 0).field[0]
        return by_both_units(record, word, explainer([record.text], silent=True).values[0])

    return each_text(explain, texts)


def captum_layer(model, texts):
    """`LayerIntegratedGradients` at the embeddings: 50 steps, from [PAD] in each word's place."""
    from captum.attr import LayerIntegratedGradients

    classifier = Classifier.load(Path(model))

    def explain(record):
        tokens = classifier.tokenize([record])

        def odds(ids):
            copies = tokens[torch.zeros(len(ids), dtype=torch.long)]
            return log_odds(classifier(replace(copies, ids=ids)), 1)

        blank = tokens.ids.masked_fill(tokens.content, classifier.encoder.config.pad_token_id)
        method = LayerIntegratedGradients(odds, classifier.encoder.embeddings)
        found = classifier.windows(tokens.mask).join(method.attribute(tokens.ids, blank).sum(-1))
        return by_both_units(record, tokens.field[0], found[0].detach())

    return each_text(explain, texts)


def shapiq_kernel(model, texts):
    """KernelSHAP with the units as players, on the very game that scores it, in bfloat16."""
    import shapiq

    classifier = Classifier.load(Path(model))

    def values(record, budget):
        game = Deleting(classifier, record, rounded=True)
        found = shapiq.KernelSHAP(n=game.units, random_state=0).approximate(
            budget, lambda kept: log_odds(game(torch.tensor(kept, dtype=torch.bool)), 1).numpy()
        )
        return found.get_n_order_values(1)

    return each_text(lambda r: {u: values(r.by(u), BUDGETS[u]) for u in UNITS}, texts)
