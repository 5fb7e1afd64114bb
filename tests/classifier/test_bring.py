"""Models that were fine-tuned elsewhere, and layers other than the last."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import sentencepiece
import torch
from toys import saved_classifier, toy_classifier, toy_cohort, toy_sae
from transformers import AutoConfig, AutoModelForSequenceClassification

from monosem.attribution import methods
from monosem.attribution.explaining import LAYER_ROUTES, explain, input_gradient
from monosem.attribution.gating import gated_attention, transmm
from monosem.attribution.patient import Patient, fit_reference
from monosem.classifier.activations import activations
from monosem.classifier.bring import check_labels, starting_classifier
from monosem.classifier.encoders import TINY, load_tokenizer
from monosem.classifier.finetune import adapt
from monosem.classifier.model import Classifier
from monosem.core.game import all_log_odds, log_odds
from monosem.core.storage import load_tensors, save_tensors
from monosem.errors import UserError
from monosem.sae.quality import ablation
from monosem.settings import AdaptationSettings, AttributionSettings, ClassifierSettings

# DeBERTa's module calls a function that torch has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script`")
COHORT, SETTINGS = toy_cohort(), AttributionSettings(steps=3, samples=2, baselines=2, neighbours=1)
KINDS = {
    "distilbert": ({}, 2),
    "bert": ({}, 2),
    "roberta": ({}, 2),
    "albert": ({"embedding_size": 16}, 2),
    "electra": ({"embedding_size": 16}, 2),
    "mpnet": ({}, 2),
    "deberta-v2": ({"pooler_hidden_size": 32}, 2),
    "deberta-v2 with a convolution": ({"pooler_hidden_size": 32, "conv_kernel_size": 3}, 2),
    "deberta": ({"pooler_hidden_size": 32}, 2),
    "xlm-roberta": ({}, 2),
    "big_bird": ({}, 2),
    "modernbert": ({"classifier_pooling": "mean", "local_attention": 8}, 3),
}


def brought(folder, **settings):
    return starting_classifier(ClassifierSettings(encoder=str(folder), **settings), COHORT, 0).cpu()


@pytest.fixture(scope="module", params=KINDS)
def saved(request, tmp_path_factory):
    options, layer = KINDS[request.param]
    folder, kind = tmp_path_factory.mktemp("model"), request.param.split()[0]
    return saved_classifier(folder, COHORT, kind, ["Ill", "well"], **options), layer


def test_a_finished_model_keeps_its_logits_at_every_layer_and_after_saving(saved, tmp_path):
    folder, last = saved
    classifier, records = brought(folder), COHORT.records()[:6]
    assert classifier.given
    assert classifier.layer == last
    tokens, theirs = classifier.tokenize(records), AutoModelForSequenceClassification
    assert not tokens.mask.all()
    expected = (
        theirs.from_pretrained(folder)(tokens.ids, tokens.mask.long()).logits.detach().flip(1)
    )
    classifier.save(tmp_path / "saved")
    loaded = Classifier.load(tmp_path / "saved").cpu()
    assert loaded.layer == last
    torch.testing.assert_close(loaded.logits(records), expected)
    assert (loaded.logits(records, rounded=True) - expected).abs().max() < 0.1
    for cut in map(loaded.at, range(last + 1)):
        torch.testing.assert_close(cut.tail(cut.hidden(tokens), tokens), expected)


def test_every_value_of_a_finished_model_gets_a_score_by_every_route(saved):
    classifier, people = brought(saved[0]), COHORT.select(["p004"])
    reference = fit_reference(classifier, COHORT.fitting(), SETTINGS, 0)
    chosen = {"conductance": methods.conductance, "ablation": methods.feature_ablation}
    chosen |= {(f.__name__, "input"): f for f in (input_gradient, transmm, gated_attention)}
    found = explain(people, chosen, classifier, toy_sae(), reference, SETTINGS, 0, LAYER_ROUTES)
    torch.testing.assert_close(found.logits[:, 0], classifier.logits(people.records()))
    for key in found.scores:
        assert found.scores[key][0][:, found.is_value[0]].abs().min() > 0, key

    tokens = classifier.tokenize(people.records())
    x = classifier.embed(tokens).requires_grad_()
    with classifier.encoder.embeddings.register_forward_hook(lambda *_: x):
        (slope,) = torch.autograd.grad(log_odds(classifier(tokens), int(found.predicted)), x)
    expected = (slope * (x - reference.starts(x, tokens)[:1])).sum(-1)[0, 1:-1]
    torch.testing.assert_close(found.scores["input_gradient", "input"][0, 0], expected)


def test_scores_that_cancel_under_a_norm_are_zero_and_not_round_off(tmp_path):
    classifier = brought(saved_classifier(tmp_path, COHORT, "modernbert", classifier_pooling="cls"))
    reference = fit_reference(classifier, COHORT.fitting(), SETTINGS, 0)
    chosen = {"cancels": methods.gradient_x_activation, "stays": methods.integrated_gradients}
    people = COHORT.select(["p004"])
    found = explain(people, chosen, classifier, None, reference, SETTINGS, 0, ["position"])
    assert not found.scores["cancels", "position"].any()
    assert found.scores["stays", "position"].all()


@pytest.mark.parametrize("encoder", TINY)
def test_an_earlier_layer_is_transformers_hidden_state(encoder):
    classifier = toy_classifier(COHORT, encoder).at(1)
    tokens = classifier.tokenize(COHORT.records()[:4])
    whole = classifier.encoder(tokens.ids, tokens.mask, output_hidden_states=True)
    assert torch.equal(classifier.hidden(tokens), whole.hidden_states[1])
    torch.testing.assert_close(classifier.tail(whole.hidden_states[1], tokens), classifier(tokens))


def test_units_that_are_not_ablated_keep_their_first_order_fall():
    classifier, found = toy_classifier(COHORT, "tiny-bert", torch.float64).at(1), []
    reference = fit_reference(classifier, COHORT.fitting(), SETTINGS, 0)
    for ablations in (5, 32):
        settings = SETTINGS.model_copy(update={"ablations": ablations})
        own = Patient(classifier, classifier.tokenize(COHORT.records()[:1]), reference, settings, 0)
        site = own.site(own.states[0], None, 0, "pullback")
        found.append(methods.feature_ablation(site)[0, 0])
    first = (site.gradient(own.states[:1]) * (site.value - site.reference)).sum(1)[0]
    largest = first.abs().topk(5).indices
    torch.testing.assert_close(found[0], first.index_copy(0, largest, found[1][largest]))
    assert not torch.allclose(found[0], first)


def test_removing_features_before_a_block_equals_a_pass_with_them_removed():
    classifier, sae = toy_classifier(COHORT, "tiny-bert", torch.float64).at(1), toy_sae().double()
    people = COHORT.select(["p000", "p001", "p002"])
    found, tokens = activations(classifier, people), classifier.tokenize(people.records())
    h, top = classifier.hidden(tokens), sae.encode(found.h).sum(0).topk(3).indices

    def spliced(features, share=1.0):
        removed = sae.encode(h)[..., features] @ sae.decoder[features] * sae.scale
        return all_log_odds(
            classifier.tail(h - share * removed * tokens.content[..., None], tokens)
        )

    ablated = ablation(sae, found, classifier)
    for features in (top, top[:0]):
        torch.testing.assert_close(ablated.without(features), spliced(features))
    slope = (spliced(top[:1], -1e-5) - spliced(top[:1], 1e-5)) / 2e-5
    assert slope.abs().max() > 1e-3
    torch.testing.assert_close(ablated.effects()[:, top[0]], slope)


@pytest.mark.parametrize("lora", [False, True])
def test_a_finished_model_can_be_adapted(tmp_path, lora):
    classifier, records = brought(saved_classifier(tmp_path, COHORT, "bert")), COHORT.records()
    before = classifier.logits(records)
    settings = ClassifierSettings(), AdaptationSettings(steps=3)
    adapted = adapt(classifier, COHORT.sample(4, 0), *settings, seed=0, lora=lora)
    assert not torch.allclose(adapted.logits(records), before)
    assert torch.equal(classifier.logits(records), before)


def test_outputs_with_no_class_names_are_refused_until_they_are_named(tmp_path):
    folder = saved_classifier(tmp_path, COHORT, "distilbert", ["LABEL_0", "LABEL_1"])
    with pytest.raises(UserError, match=r"LABEL_0.*\[well,ill\].*classifier.labels"):
        check_labels(ClassifierSettings(encoder=folder), [COHORT.classes])
    with pytest.raises(UserError, match="names 3 classes"):
        brought(folder, labels=["a", "b", "c"])
    one, other = (brought(folder, labels=order) for order in (["well", "ill"], ["ill", "well"]))
    assert torch.equal(one.logits(COHORT.records()), other.logits(COHORT.records()).flip(1))


def test_a_task_with_other_classes_gets_the_encoder_and_a_new_head(tmp_path):
    folder = saved_classifier(tmp_path, COHORT, "distilbert", ["a", "b", "c"])
    check_labels(ClassifierSettings(encoder=folder), [COHORT.classes, ("c", "b", "a")])
    assert brought(folder).pooled


def test_a_layer_that_only_the_first_token_leaves_is_refused(tmp_path):
    with pytest.raises(UserError, match="2 is the last layer"):
        brought(saved_classifier(tmp_path, COHORT, "bert"), layer=3)


def edit_config(folder, **changes):
    path = Path(folder, "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def pickled(folder):
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def with_code(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    edit_config(folder, model_type="own", auto_map={"AutoConfig": "own.Config"})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (pickled, "safetensors"),
        (lambda folder: (folder / "adapter_config.json").write_text("{}"), "holds an adapter"),
        (with_code, "code of its own"),
        (lambda folder: [p.unlink() for p in folder.glob("tokenizer*")], "no tokenizer.json"),
        (lambda folder: edit_config(folder, num_hidden_layers=4), "lacks 16 of its weights"),
        (lambda folder: edit_config(folder, problem_type="regression"), "one class of several"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "Could not load"),
        (lambda folder: (folder / "tokenizer.json").write_text("{}"), "Could not load"),
        (lambda folder: edit_config(folder, is_decoder=True), "is a bert decoder"),
    ],
)
def test_a_folder_that_cannot_be_used_is_refused_with_the_cause(tmp_path, spoil, message):
    saved_classifier(tmp_path, COHORT, "bert")
    spoil(tmp_path)
    with pytest.raises(UserError, match=message):
        brought(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_the_advice_for_pickled_weights_gives_the_same_model(tmp_path):
    folder, records = tmp_path / "my model", COHORT.records()
    expected = brought(saved_classifier(folder, COHORT, "bert")).logits(records)
    pickled(folder)
    with pytest.raises(UserError, match="reads no pickle") as caught:
        brought(folder)
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = str(caught.value).splitlines()[-1]
    subprocess.run(command, shell=True, check=True, cwd=tmp_path, env=os.environ | path)
    assert torch.equal(brought(tmp_path / "converted").logits(records), expected)


@pytest.mark.parametrize("labels", [COHORT.classes, ["a", "b", "c"]])
@pytest.mark.parametrize(
    "change",
    [
        {"output_attentions": True},
        {"output_hidden_states": True},
        {"return_dict": False},
        {"chunk_size_feed_forward": 7},
        {"attn_implementation": "flash_attention_2"},
    ],
)
def test_how_a_model_was_last_called_does_not_change_its_logits(tmp_path, labels, change):
    expected = brought(saved_classifier(tmp_path, COHORT, "bert", labels)).logits(COHORT.records())
    edit_config(tmp_path, **change)
    brought(tmp_path).save(tmp_path / "saved")
    assert torch.equal(Classifier.load(tmp_path / "saved").logits(COHORT.records()), expected)


def test_probing_leaves_a_big_birds_attention_and_its_longer_inputs_logits_alone(tmp_path):
    folder = saved_classifier(tmp_path, COHORT, "big_bird", block_size=8, num_random_blocks=1)
    classifier, ids = brought(folder), torch.arange(64)[None] % 20 + 4
    assert classifier.encoder.attention_type == "block_sparse"
    theirs = AutoModelForSequenceClassification.from_pretrained(folder).base_model
    torch.testing.assert_close(classifier.encoder(ids)[0], theirs(ids)[0].detach())
    classifier.save(tmp_path / "saved")
    assert Classifier.load(tmp_path / "saved").context == 56


def test_records_that_need_sparse_attention_are_refused_and_full_attention_reads_them(tmp_path):
    folder = saved_classifier(tmp_path, COHORT, "big_bird", block_size=2, num_random_blocks=1)
    with pytest.raises(UserError, match="reads 14.*original_full"):
        brought(folder)
    edit_config(folder, attention_type="original_full")
    (classifier := brought(folder)).save(saved := tmp_path / "saved")
    weights, about = load_tensors(saved)
    about["config"]["attention_type"] = "block_sparse"  # as the first release stored it
    del about["context"]
    save_tensors(saved, weights, **about)
    records = COHORT.records()
    assert torch.equal(Classifier.load(saved).logits(records), classifier.logits(records))


@pytest.mark.parametrize(
    ("kind", "options", "fault"),
    [
        ("convbert", {}, "reads the padding"),
        ("fnet", {}, "reads the padding"),
        ("squeezebert", {}, "cannot be run"),
        ("ibert", {}, "cannot be cut"),
        ("xmod", {}, "cannot be run"),
        ("longformer", {"attention_window": 8}, "no attention maps"),
        ("gpt2", {}, "not an encoder"),
    ],
)
def test_an_architecture_that_cannot_be_explained_is_refused(tmp_path, kind, options, fault):
    with pytest.raises(UserError, match=fault):
        brought(saved_classifier(tmp_path, COHORT, kind, **options))


def test_an_encoder_that_is_only_compared_is_checked_too(tmp_path):
    with pytest.raises(UserError, match="reads the padding"):
        Classifier.untrained(saved_classifier(tmp_path, COHORT, "convbert"), COHORT, 0)


def test_another_models_tokenizer_is_refused(tmp_path):
    saved_classifier(tmp_path, COHORT, "bert")
    stored = json.loads((tmp_path / "tokenizer.json").read_text())
    stored["model"]["vocab"]["age"] = 999
    (tmp_path / "tokenizer.json").write_text(json.dumps(stored))
    with pytest.raises(UserError, match="tokenizer that it was trained with"):
        brought(tmp_path)


@pytest.mark.parametrize(
    ("kind", "file"),
    [
        ("deberta-v2", "spm.model"),
        ("albert", "spiece.model"),
        ("xlm-roberta", "sentencepiece.bpe.model"),
        ("camembert", "sentencepiece.bpe.model"),
    ],
)
def test_a_sentencepiece_model_alone_gives_sentencepieces_tokens(tmp_path, kind, file):
    texts = [record.text for record in COHORT.records()]
    with (tmp_path / file).open("wb") as stored:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=stored,
            vocab_size=50,
            minloglevel=2,
            control_symbols=["[CLS]", "[SEP]"],
        )
    AutoConfig.for_model(kind).save_pretrained(tmp_path)
    pieces = sentencepiece.SentencePieceProcessor(str(tmp_path / file)).encode_as_pieces(texts[0])
    assert load_tokenizer(str(tmp_path), ()).encode(texts[0]).tokens[1:-1] == pieces


@pytest.mark.parametrize(
    ("kind", "fault"), [("roformer", "needs another package.*rjieba"), ("esm", "runs in Python")]
)
def test_a_tokenizer_that_cannot_be_used_is_refused_with_the_cause(
    tmp_path, monkeypatch, kind, fault
):
    monkeypatch.setitem(sys.modules, "rjieba", None)
    AutoConfig.for_model(kind).save_pretrained(tmp_path)
    (tmp_path / "vocab.txt").write_text("\n".join(["[UNK]", *"abcdefgh"]))
    with pytest.raises(UserError, match=fault):
        load_tokenizer(str(tmp_path), ())
