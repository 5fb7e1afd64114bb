"""Tokens with a weight, against masking, finite differences and copies of a token."""

from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial

import pytest
import torch
from torch.nn.functional import pad
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from monosem.attribution.presence import presence_gradient, present, unsaturated, weighted_tail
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


def weighted_logits(classifier, tokens, m):
    with present(m):
        h = classifier.hidden(tokens)
    return weighted_tail(classifier, tokens, h, m)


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
    scores, logits = presence_gradient(classifier, tokens, target=2, plain=True)
    close(logits, classifier(tokens))
    for unit in range(3):
        step = 1e-2 * (tokens.field == unit).double()
        up, down = (log_odds(weighted_logits(classifier, tokens, 1 + s), 2) for s in (step, -step))
        close(scores[:, unit], (up - down) / 2e-2, rtol=1e-3)


@pytest.mark.parametrize("bias", [False, True])
def test_layer_norm_keeps_its_value_and_has_the_slope_of_half_its_scaling(bias):
    torch.manual_seed(0)
    norm, x = torch.nn.LayerNorm(6, bias=bias).double(), torch.randn(6, dtype=torch.float64)
    for weight in norm.parameters():
        torch.nn.init.normal_(weight)

    def half_scaled(z):
        now, before = ((v.var(correction=0) + norm.eps).sqrt() for v in (z, x))
        return norm.weight * (z - z.mean()) / (now * before).sqrt()

    with unsaturated():
        y = norm(z := x.clone().requires_grad_())
    assert torch.equal(y, norm(x))
    found = torch.stack([torch.autograd.grad(entry, z, retain_graph=True)[0] for entry in y])
    close(found, torch.autograd.functional.jacobian(half_scaled, x))


def test_a_patch_with_a_weight_of_zero_is_as_good_as_absent():
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = AutoConfig.for_model("vit", image_size=8, patch_size=4, initializer_range=0.3, **sizes)
    vit, pixels = AutoModel.from_config(config).eval(), torch.rand(1, 3, 8, 8)
    with present(torch.tensor([[1.0, 1, 0, 1, 1]])):
        found = vit(pixels).last_hidden_state[:, [0, 1, 3, 4]]
    with vit.embeddings.register_forward_hook(lambda _, given, x: x[:, [0, 1, 3, 4]]):
        torch.testing.assert_close(found, vit(pixels).last_hidden_state, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "albert", "electra", "mpnet"])
def test_later_tokens_move_up_as_a_sentence_fades(kind, monkeypatch):
    """Where the embeddings of the positions lie on a line, a fraction of a place is defined."""
    monkeypatch.setattr("monosem.attribution.presence.HELD", 0)
    classifier = deepcopy(tiny(kind, False, torch.float64))
    table = classifier.encoder.embeddings.position_embeddings
    line = table.weight[5].clone() / 4
    table.weight[:] = torch.arange(len(table.weight))[:, None] * line
    tokens = classifier.tokenize([record.by("sentence") for record in RECORDS])

    def odds(step):
        before = step.cumsum(1) - step
        with table.register_forward_hook(lambda _, places, p: p + before[..., None] * line):
            return log_odds(weighted_logits(classifier, tokens, 1 + step), 0)

    step = 1e-4 * (tokens.field == 0).double()
    scores, plain = (presence_gradient(classifier, tokens, None, 0, p)[0] for p in (False, True))
    close(scores[:, 0], (odds(step) - odds(-step)) / 2e-4)
    assert (scores - plain).abs().max() > 1e-3


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_gives_each_record_its_own_scores_and_leaves_the_model_alone(kind):
    classifier = tiny(kind, True)
    tokens = classifier.tokenize([*RECORDS, note_record("")])
    before = classifier(tokens)
    scores, logits = presence_gradient(classifier, tokens)
    for row, record in enumerate(RECORDS):
        alone = classifier.tokenize([record])
        own = presence_gradient(classifier, alone, target=int(before[row].argmax()))[0][0]
        close(scores[row], pad(own, (0, scores.shape[1] - len(record.spans))))
    assert not scores[2].any()
    assert torch.equal(classifier(tokens), before)
    assert not any(module._forward_hooks for module in classifier.modules())
    assert all(weight.grad is None for weight in classifier.parameters())


@pytest.mark.parametrize("context", [512, 10])
def test_given_embeddings_take_the_place_of_the_records_own(context):
    classifier = deepcopy(tiny("bert", False))
    classifier.context = context
    tokens = classifier.tokenize(RECORDS[:1])
    other = replace(tokens, ids=tokens.ids.masked_fill(tokens.field == 2, 7))
    x = torch.cat([classifier.embed(tokens), classifier.embed(other)])
    found = presence_gradient(classifier, tokens, x, 1, plain=True)
    alone = (presence_gradient(classifier, own, None, 1, plain=True) for own in (tokens, other))
    close(found, tuple(map(torch.cat, zip(*alone, strict=True))))
    usual = presence_gradient(classifier, tokens)[0]
    close(presence_gradient(classifier, tokens, x)[0][:1], usual)


def test_a_note_in_windows_has_the_gradient_of_their_common_mean():
    classifier = deepcopy(tiny("bert", False, torch.float64))
    classifier.context = 10
    tokens = classifier.tokenize(RECORDS)
    ends = (tokens.ids[0] == 3).nonzero()[:, 0] + 1
    windows = torch.arange(ends[-1]).tensor_split(ends[:-1])
    assert len(windows) == 3

    def odds(m):
        states = []
        for own in windows:
            with present(m[None, own]):
                states.append(classifier.encoder(tokens.ids[:1, own]).last_hidden_state[0])
        weights = m * tokens.content[0]
        return log_odds(classifier.head(weights @ torch.cat(states) / weights.sum()), 1)

    steps = 1e-4 * (tokens.field[0] == torch.arange(len(RECORDS[0].spans))[:, None]).double()
    expected = torch.stack([(odds(1 + step) - odds(1 - step)) / 2e-4 for step in steps])
    close(presence_gradient(classifier, tokens, target=1, plain=True)[0][0], expected)
