"""Tokens with a weight, against masking, finite differences and copies of a token."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial

import pytest
import torch
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from monosem.attribution.presence import presence_gradient, present, weighted_logits
from monosem.classifier.encoders import eager_attention, load_tokenizer
from monosem.classifier.model import Classifier, GivenHead, MeanHead
from monosem.cohorts.study import note_record
from monosem.core.game import log_odds

# DeBERTa's module calls a function that torch has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script`")
TEXTS = [
    "She forgets names. Her walk is steady, and she scored 27 today. No falls were seen.",
    "He sleeps well. Recall is poor.",
]
RECORDS = [note_record(text) for text in TEXTS]
RELATIVE = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "pooler_hidden_size": 16}
KINDS = {
    "bert": {},
    "roberta": {},
    "distilbert": {},
    "albert": {"embedding_size": 8},
    "electra": {"embedding_size": 8},
    "mpnet": {},
    "deberta-v2": RELATIVE,
    "modernbert": {"local_attention": 8, "classifier_pooling": "cls"},
    "modernbert by the mean": {"local_attention": 8, "classifier_pooling": "mean"},
}
close = partial(torch.testing.assert_close, atol=1e-5, rtol=0)  # ModernBERT rotates in float32


@cache
def tiny(kind, given, dtype=torch.float32):
    tokenizer = load_tokenizer("tiny-bert", TEXTS)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "num_labels": 3}
    sizes |= {"intermediate_size": 32, "hidden_dim": 32, "vocab_size": tokenizer.get_vocab_size()}
    sizes |= {"pad_token_id": 0, "bos_token_id": 2, "cls_token_id": 2}
    sizes |= {"eos_token_id": 3, "sep_token_id": 3}
    config = AutoConfig.for_model(kind.split()[0], **sizes | KINDS[kind])
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_config(config).requires_grad_(False)
    for weight in model.parameters():
        weight += 0.2 * torch.randn(weight.shape)
    encoder = model.base_model
    head = GivenHead(model, range(3)) if given else MeanHead(16, 3)
    return Classifier(encoder, tokenizer, head).to(dtype)


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_weight_of_zero_equals_masking_the_token(kind, given):
    classifier = tiny(kind, given)
    tokens = classifier.tokenize(RECORDS)
    gone = (tokens.field == 1) | (tokens.field == 5)
    masked = replace(tokens, mask=tokens.mask & ~gone, field=tokens.field.masked_fill(gone, -1))
    expected = classifier(masked)
    assert (expected - classifier(tokens)).abs().max() > 1e-3
    for attention in (nullcontext(), eager_attention(classifier.encoder)):
        with attention:
            close(weighted_logits(classifier, tokens, (~gone).float()), expected)


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_gradient_equals_finite_differences(kind, given):
    classifier = tiny(kind, given, torch.float64)
    tokens = classifier.tokenize([record.by("sentence") for record in RECORDS])
    scores, logits = presence_gradient(classifier, tokens, target=2)
    close(logits, classifier(tokens))
    for unit in range(3):
        step = 1e-2 * (tokens.field == unit).double()
        up, down = (log_odds(weighted_logits(classifier, tokens, 1 + s), 2) for s in (step, -step))
        close(scores[:, unit], (up - down) / 2e-2, rtol=1e-3)


def test_a_patch_with_a_weight_of_zero_is_as_good_as_absent():
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = AutoConfig.for_model("vit", image_size=8, patch_size=4, initializer_range=0.3, **sizes)
    vit, pixels = AutoModel.from_config(config).eval(), torch.rand(1, 3, 8, 8)
    with present(torch.tensor([[1.0, 1, 0, 1, 1]])):
        found = vit(pixels).last_hidden_state[:, [0, 1, 3, 4]]
    with vit.embeddings.register_forward_hook(lambda _, given, x: x[:, [0, 1, 3, 4]]):
        torch.testing.assert_close(found, vit(pixels).last_hidden_state, atol=1e-4, rtol=0)
