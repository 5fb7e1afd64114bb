"""Somebody else's classifier on any strings, against plain calls of that classifier."""

import copy
import io

import numpy as np
import pandas as pd
import peft
import pytest
import torch
from bs4 import BeautifulSoup
from projects import monosem
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from toys import toy_classifier, toy_cohort
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    PreTrainedTokenizerFast,
    pipeline,
)
from transformers.utils import logging

from monosem import TextExplainer, explain_text
from monosem.cohorts.study import LIMITS, note_record
from monosem.errors import UserError
from monosem.predict.text_table import read_texts

# DeBERTa's module calls a function that torch has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script`")
COLUMNS = ["id", "prediction", "probability", "start", "end", "text", "attribution"]
NOTES = ["she fell twice at home . no pain today .", "walks well", "no pain at home today"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[", "]", "SEP", *sorted({*" ".join(NOTES).split()})]
KINDS = {
    "bert": {},
    "distilbert": {},
    "roberta": {},
    "albert": {"embedding_size": 8},
    "electra": {"embedding_size": 8},
    "mpnet": {},
    "deberta-v2": {"pooler_hidden_size": 16, "relative_attention": True},
    "modernbert": {"classifier_pooling": "cls"},
    "modernbert with a mean": {"classifier_pooling": "mean", "local_attention": 4},
}


def loaded(kind="bert", labels=("well", "ill", "frail"), auto=None, **options):
    steps = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]"))
    steps.pre_tokenizer = pre_tokenizers.Whitespace()
    steps.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=steps, pad_token="[PAD]", sep_token="[SEP]"
    )
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "hidden_dim": 32}
    sizes |= {"intermediate_size": 32, "max_position_embeddings": 40, "vocab_size": len(WORDS)}
    ids = {"pad_token_id": 0, "bos_token_id": 2, "cls_token_id": 2}
    ids |= {"eos_token_id": 3, "sep_token_id": 3, "id2label": dict(enumerate(labels))}
    config = AutoConfig.for_model(kind.split()[0], **sizes | ids | KINDS.get(kind, {}) | options)
    torch.manual_seed(0)
    model = (auto or AutoModelForSequenceClassification).from_config(config).eval()
    for weight in model.parameters():
        weight.data += 0.3 * torch.randn(weight.shape)
    return model, tokenizer


@torch.no_grad()
def plain(pair, text):
    model, tokenizer = pair
    return model(tokenizer(text, return_tensors="pt").input_ids).logits[0]


def odds(logits, target):
    return float(logits.double().softmax(0)[target].logit())


def without_each(text):
    words = text.split()
    return [" ".join(words[:n] + words[n + 1 :]) for n in range(len(words))]


def scores(*given, **options):
    return explain_text(*given, **options).attributions.attribution.to_numpy()


def unplaced(**options):
    """A BERT with no positions, so that none can drift."""
    model, tokenizer = loaded(**options)
    model.bert.embeddings.position_embeddings.weight.data.zero_()
    return model, tokenizer


def half_scaled(norm, given, _):
    x = given[0] - given[0].mean(-1, keepdim=True)
    sigma = (x.square().mean(-1, keepdim=True) + norm.eps).sqrt()
    return norm.weight * x / (sigma * sigma.detach()).sqrt() + norm.bias


def slopes(pair, text, output, exact=False):
    """∂z/∂m for a BERT, through the mask that transformers adds to the attention logits."""
    pair = copy.deepcopy(pair)
    for module in [] if exact else pair[0].modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.register_forward_hook(half_scaled)
    ids = pair[1](text, return_tensors="pt").input_ids
    m = torch.ones(ids.shape, requires_grad=True)
    mask = m.log()[:, None, None].expand(-1, 1, ids.shape[1], -1)
    z = pair[0](ids, attention_mask=mask).logits[0] @ torch.tensor(output)
    return torch.autograd.grad(z, m)[0][0, 1:-1].numpy()


@pytest.fixture(scope="module")
def bert():
    return loaded()


@pytest.fixture(scope="module")
def folder(bert, tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    for part in copy.deepcopy(bert):
        part.save_pretrained(path)
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_each_architecture_keeps_its_predictions_and_falls_in_any_batch(kind):
    pair = loaded(kind)
    found = explain_text(pair, NOTES, method="occlusion")
    for row, text in enumerate(NOTES):
        logits, own = plain(pair, text), found.attributions[found.attributions.id == row]
        best = int(logits.argmax())
        assert set(own.prediction) == {pair[0].config.id2label[best]}
        assert own.probability.iloc[0] == pytest.approx(float(logits.softmax(0)[best]), abs=1e-5)
        expected = [odds(logits, best) - odds(plain(pair, t), best) for t in without_each(text)]
        assert own.attribution.tolist() == pytest.approx(expected, abs=1e-4)

    explainer = TextExplainer(pair)
    together = explainer.explain(NOTES).attributions
    alone = pd.concat(explainer.explain(text).attributions for text in NOTES)
    assert together.attribution.abs().min() > 0
    np.testing.assert_allclose(together.attribution, alone.attribution, atol=1e-4)
    np.testing.assert_allclose(together.probability, found.attributions.probability, atol=1e-5)


def test_the_default_is_the_slope_of_attending_to_a_word_and_a_sentence_sums_its_words():
    pair = unplaced(labels=["well", "ill"])
    expected = slopes(pair, NOTES[0], [-1.0, 1.0])
    np.testing.assert_allclose(scores(pair, NOTES[0], target="ILL"), expected, atol=1e-5)
    np.testing.assert_allclose(scores(pair, NOTES[0], target=0), -expected, atol=1e-5)
    found = explain_text(pair, NOTES[0], "sentence", target="ill").attributions
    assert list(found) == [*COLUMNS, "target"]
    assert found.text.tolist() == ["she fell twice at home .", "no pain today ."]
    np.testing.assert_allclose(found.attribution, [sum(expected[:6]), sum(expected[6:])], atol=1e-5)


def test_the_plain_gradient_is_the_exact_slope():
    pair = loaded(labels=["well", "ill"])
    found = scores(pair, NOTES[0], method="plain_presence", target="ill")
    np.testing.assert_allclose(found, slopes(pair, NOTES[0], [-1.0, 1.0], exact=True), atol=1e-5)


def test_each_label_of_a_multi_label_head_has_its_own_sigmoid():
    pair = unplaced(problem_type="multi_label_classification")
    pair[0].classifier.bias.data -= torch.stack([plain(pair, text) for text in NOTES]).mean(0)
    found, labels = explain_text(pair, NOTES), pair[0].config.id2label
    assert found.predictions.prediction.nunique() > 1
    for row, text in enumerate(NOTES):
        z, best = plain(pair, text).max(0)
        own = found.attributions[found.attributions.id == row]
        assert set(own.prediction) == {"not " * bool(z < 0) + labels[int(best)]}
        assert own.probability.iloc[0] == pytest.approx(float(z.abs().sigmoid()), abs=1e-5)
        expected = slopes(pair, text, (z.sign() * torch.eye(3)[best]).tolist())
        np.testing.assert_allclose(own.attribution, expected, atol=1e-5)
    expected = slopes(pair, NOTES[0], [0.0, 0.0, 1.0])
    np.testing.assert_allclose(scores(pair, NOTES[0], target="frail"), expected, atol=1e-5)


@pytest.mark.parametrize(("z", "prediction"), [(2.0, "ill"), (-2.0, "not ill")])
def test_one_logit_is_the_log_odds_of_its_label(z, prediction):
    pair = unplaced(labels=["LABEL_0"])
    pair[0].classifier.bias.data += z - plain(pair, NOTES[0])
    found, expected = explain_text(pair, NOTES[0], labels=["ill"]), slopes(pair, NOTES[0], [1.0])
    assert found.predictions.values.tolist() == [[0, prediction, pytest.approx(0.8808, abs=1e-4)]]
    np.testing.assert_allclose(found.attributions.attribution, expected * z / 2, atol=1e-5)
    np.testing.assert_allclose(scores(pair, NOTES[0], target=0), expected, atol=1e-5)


def test_a_model_may_come_in_any_form(bert, folder):
    expected, (model, tokenizer) = scores(bert, NOTES), bert
    piped = pipeline("text-classification", model, tokenizer=tokenizer, device="cpu")
    for form in (folder, str(folder), piped):
        np.testing.assert_allclose(scores(form, NOTES), expected, atol=1e-5)
    np.testing.assert_array_equal(scores(model, iter(NOTES), tokenizer=tokenizer), expected)


def test_monosems_own_classifier_reads_a_long_text_in_windows(tmp_path):
    classifier, text = toy_classifier(toy_cohort(), "tiny-bert"), "a small town " * 9
    classifier.context = 12
    classifier.save(tmp_path / "saved")
    found = explain_text(tmp_path / "saved", [text, ""], labels=["well", "ill"]).attributions
    assert found.text.tolist() == [*text.split(), ""]
    probability = classifier.logits([note_record(text)]).softmax(1).max()
    assert found.probability[0] == pytest.approx(float(probability), abs=1e-5)
    np.testing.assert_allclose(found.attribution[:-1], scores(classifier, text), atol=1e-5)


@pytest.mark.parametrize("method", ["presence", "integrated_gradients", "regression", "feo"])
def test_the_model_the_tokenizer_and_the_random_state_are_left_as_found(method):
    model, tokenizer = pair = loaded()
    model(torch.tensor([[2, 8, 3]])).logits.sum().backward()
    model.train().bert.embeddings.requires_grad_(False)
    model.config.output_hidden_states = True
    model.classifier.register_forward_hook(lambda *_: None)
    tokenizer(NOTES, truncation=True, max_length=4, padding="max_length")

    def state():
        modules = [
            (type(m), m.training, list(m._forward_hooks), list(m._forward_pre_hooks), [*vars(m)])
            for m in model.modules()
        ]
        weights = [(w.requires_grad, w.tolist(), w.grad.tolist()) for w in model.parameters()]
        steps, config = tokenizer.backend_tokenizer, copy.deepcopy(vars(model.config))
        draws = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        logs = logging.get_verbosity(), logging.is_progress_bar_enabled()
        return modules, weights, config, steps.to_str(), steps.encode_special_tokens, draws, logs

    before, passes = state(), None if method == "presence" else 16
    found = scores(pair, NOTES, method=method, passes=passes, faithfulness=True)
    assert state() == before
    with torch.inference_mode(), torch.autocast("cpu"):
        again = scores(loaded(), NOTES, method=method, passes=passes)
    np.testing.assert_allclose(found, again, atol=1e-6)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_half_precision_model_is_read_in_full_precision(dtype):
    model, tokenizer = loaded()
    found = scores((model.to(dtype), tokenizer), NOTES)
    assert {weight.dtype for weight in model.parameters()} == {dtype}
    np.testing.assert_array_equal(found, scores((model.float(), tokenizer), NOTES))


def test_a_hook_that_changes_the_model_counts_and_may_hold_a_graph():
    class Doubling:
        def __call__(self, module, given, logits):
            self.last = logits
            return 2 * logits

    pair = loaded(labels=["well", "ill"])
    before = scores(pair, NOTES)
    pair[0].classifier.register_forward_hook(Doubling())
    pair[0](torch.tensor([[2, 8, 3]]))
    np.testing.assert_allclose(scores(pair, NOTES), 2 * before, atol=1e-5)


def test_adapters_count_as_if_merged_and_prompt_tuning_is_refused():
    model, tokenizer = loaded()
    before = scores((model, tokenizer), NOTES)
    adapted = peft.get_peft_model(model, peft.LoraConfig("SEQ_CLS", init_lora_weights=False))
    found = scores(adapted, NOTES, tokenizer=tokenizer)
    np.testing.assert_allclose(
        found, scores((adapted.merge_and_unload(), tokenizer), NOTES), 0, 1e-4
    )
    assert abs(found - before).max() > 0.01
    prompt = peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2)
    with pytest.raises(UserError, match="Prompt tuning"):
        explain_text((peft.get_peft_model(loaded()[0], prompt), tokenizer), NOTES)


@pytest.mark.parametrize("method", ["presence", "integrated_gradients", "occlusion", "regression"])
def test_any_string_is_plain_text_and_every_id_has_a_row(bert, method):
    odd = ["", None, np.nan, " \n", " no\r\n  pain ", "<b>cafe\u0301</b> 😀 頭痛 ألم", "fell [SEP]"]
    texts = pd.Series(odd, list("abcdefg"), object)
    found = explain_text(bert, texts, method=method, faithfulness=True)
    rows = found.attributions
    assert rows.text.tolist() == [
        (texts.fillna("")[r.id])[r.start : r.end] for r in rows.itertuples()
    ]
    assert rows[COLUMNS[3:]][:4].values.tolist() == [[0, 0, "", 0]] * 4
    assert rows.query("id == 'e'").start.tolist() == [1, 7]
    assert {"cafe\u0301", "😀", "頭", "ألم"} < set(rows.text)
    assert np.isfinite(rows.attribution).all()
    assert found.predictions.faithfulness.isna().tolist() == [True] * 4 + [False] * 3
    expected = [float(plain(bert, text).softmax(0).max()) for text in ("", "fell [ SEP ]")]
    assert found.predictions.probability.iloc[[0, -1]].tolist() == pytest.approx(expected, abs=1e-5)
    assert list(explain_text(bert, [], method=method).attributions) == COLUMNS
    assert explain_text(bert, "", method=method).attributions.attribution.tolist() == [0]


def test_a_sentencepiece_vocabulary_does_not_find_its_separator_in_a_text(bert):
    steps = Tokenizer(models.Unigram([(word, -1.0) for word in WORDS], unk_id=1))
    steps.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    steps.post_processor = bert[1].backend_tokenizer.post_processor
    steps.add_special_tokens(WORDS[:4])
    found = scores(bert[0], "fell [SEP] twice", tokenizer=steps)
    np.testing.assert_allclose(found, scores(bert, "fell [ SEP ] twice"), atol=1e-6)


def test_random_deletions_depend_on_the_text_and_the_seed_alone(bert):
    options = {"method": "regression", "passes": 32, "faithfulness": True}
    alone = explain_text(bert, NOTES[0], **options).attributions.drop(columns="id")
    last = explain_text(bert, NOTES[::-1], **options).attributions.query("id == 2")
    pd.testing.assert_frame_equal(last[list(alone)].reset_index(drop=True), alone, atol=1e-5)
    assert abs(scores(bert, NOTES[0], seed=1, **options) - alone.attribution).max() > 1e-3


def test_faithfulness_is_one_where_the_scores_are_the_falls(bert):
    # A quarter of five words is one word.
    found = explain_text(bert, NOTES[2], method="occlusion", faithfulness=True)
    assert found.predictions.faithfulness[0] == pytest.approx(1, abs=1e-4)
    assert explain_text(bert, NOTES[2], faithfulness=True).predictions.faithfulness[0] < 0.999


def test_feo_is_fitted_once_and_then_reads_new_texts(bert, monkeypatch):
    explainer = TextExplainer(bert, method="feo", passes=64).fit([*NOTES, ""])
    first = explainer.explain(["no pain", "walks at home", ""]).attributions
    monkeypatch.setattr("monosem.attribution.games.Deleting.answer", None)
    again = explainer.explain("walks at home").attributions
    np.testing.assert_allclose(again.attribution, first.attribution[2:5], atol=1e-5)
    assert abs(again.attribution - scores(bert, "walks at home")).max() > 1e-5


def test_feo_needs_words_and_is_fitted_to_each_label():
    explainer = TextExplainer(loaded(problem_type="regression"), "sentence", "feo", passes=8)
    with pytest.raises(UserError, match="a text that has words"):
        explainer.explain("")
    assert [len(explainer.explain(NOTES, label).attributions) for label in (0, 2)] == [4, 4]


@pytest.mark.parametrize(("kind", "words"), [("bert", 38), ("roberta", 37)])
def test_a_text_that_is_too_long_is_named_before_any_is_read(kind, words, monkeypatch):
    explainer = TextExplainer(loaded(kind))
    assert len(explainer.explain("pain " * words).attributions) == words
    monkeypatch.setattr(explainer.model.classifier.encoder, "forward", None)
    with pytest.raises(UserError, match=rf"'b' \({words + 3} tokens\).*reads {words + 2}"):
        explainer.explain({"a": "no pain", "b": "pain " * (words + 1)})


def test_a_head_that_was_never_trained_is_refused(tmp_path, caplog):
    for part in loaded(auto=AutoModelForMaskedLM):
        part.save_pretrained(tmp_path)
    fresh = AutoModelForSequenceClassification.from_pretrained(tmp_path), part
    for model in (tmp_path, fresh, loaded(auto=AutoModel)):
        with pytest.raises(UserError, match="no trained head"):
            explain_text(model, NOTES)
    fresh[0].classifier.bias.data += 0.01  # as any step of training would
    assert len(explain_text(fresh, NOTES).predictions) == 3
    assert "never have been trained" not in caplog.text
    fresh[0].classifier.bias.data.zero_()
    fresh[0].save_pretrained(tmp_path)
    explain_text(tmp_path, NOTES)
    assert "never have been trained" in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"unit": "token"}, "word or sentence"),
        ({"method": "shap"}, "presence, integrated_gradients"),
        ({"passes": 9}, "presence has no budget"),
        ({"method": "regression", "passes": 0}, "4 or more"),
        ({"target": "sick"}, "below 3, or a name: well, ill, frail"),
        ({"target": 3}, "no class 3"),
        ({"labels": ["one"]}, "3 outputs"),
        ({"tokenizer": None}, "needs its loaded tokenizer"),
        ({"model": "./nowhere", "tokenizer": None}, "no folder ./nowhere"),
        ({"model": torch.nn.Linear(1, 1)}, "A Linear cannot be explained"),
        ({"texts": pd.DataFrame({"note": NOTES})}, "one column"),
        ({"texts": ["a", ("b", "c")]}, "Text 1 is of type tuple"),
        ({"texts": ["\ud800"]}, "not valid Unicode"),
        ({"texts": pd.Series(NOTES, [7, 8, 7])}, "the id 7"),
        ({"texts": [" " * 100_001]}, "100,001 characters"),
        ({"texts": [""] * (LIMITS["people"] + 1)}, "100,001 texts"),
    ],
)
def test_a_mistake_is_named_with_its_fix(bert, changes, message):
    with pytest.raises(UserError, match=message):
        explain_text(**{"model": bert[0], "tokenizer": bert[1], "texts": NOTES} | changes)


def test_csv_comes_in_pieces_that_read_back_as_the_table(bert):
    found = explain_text(bert, ["no\rpain at\nhome", '"well", today'] * 70, "sentence")
    read = pd.read_csv(io.StringIO("".join(found.csv()), newline=""))
    pd.testing.assert_frame_equal(read, found.attributions, check_dtype=False)


def test_the_page_holds_every_character_as_text_and_each_score(bert, tmp_path):
    text = " no <script>alert(1)</script>\n &amp; pain "
    found = explain_text(bert, {"<i>7": text, "b": "walks"}, labels=["<u>1", "<u>2", "<u>3"])
    for markup in (found.save_html(tmp_path / "a.html").read_text(), found._repr_html_()):
        page = BeautifulSoup(markup, "html.parser", preserve_whitespace_tags={"div"})
        assert not page.select("script, i, u, link, img")
        assert [part.text for part in page.select(".ms-record")] == [text, "walks"]
        shown = [float(word["data-score"]) for word in page.select(".ms-record span")]
        assert shown == pytest.approx(found.attributions.attribution.tolist(), rel=0.01)
    assert "alert" not in found.report("b").markup
    with pytest.raises(UserError, match=r"ends in \.html"):
        found.save_html(tmp_path / "notes.csv")


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_tables_cell_is_read_untouched(suffix, tmp_path):
    texts = ['no  pain,\n\n"cafe\u0301" ', "NA", "", "007"]
    table = pd.DataFrame({"patient": [1, 1, 2, 2], "note_id": list("wxyz"), "Note": texts})
    write = getattr(table, f"to_{suffix.replace('xlsx', 'excel')}")
    write(path := tmp_path / f"notes.{suffix}", index=False)
    assert read_texts(path, "note").to_dict() == dict(zip("wxyz", texts, strict=True))
    with pytest.raises(UserError, match="is also on line"):
        read_texts(path, "note", "patient")


def test_a_file_of_texts_alone_keeps_its_semicolons_and_line_ends(tmp_path):
    texts = [" fell; twice", "", "no pain;\r\nwalks, slowly", "well; today"]
    pd.DataFrame({"note": texts}).to_csv(tmp_path / "a.csv", index=False)
    assert read_texts(tmp_path / "a.csv", "note").tolist() == texts
    pd.DataFrame({"note": texts}).to_csv(tmp_path / "a.csv")
    assert read_texts(tmp_path / "a.csv", "note").tolist() == texts


def test_the_command_prints_what_python_finds_and_no_formula(bert, folder, tmp_path):
    texts = {"=1+1": "no  pain = well", "007": NOTES[0], "c": ""}
    pd.DataFrame({"id": list(texts), "note": texts.values()}).to_csv(
        tmp_path / "a.csv", index=False
    )
    page = tmp_path / "a.html"
    done = monosem("explain-text", folder, tmp_path / "a.csv", "--text", "note", "--html", page)
    found = pd.read_csv(io.StringIO(done.stdout), dtype={"id": str}, keep_default_na=False)
    expected = explain_text(bert, texts).attributions.replace({"=1+1": "'=1+1", "=": "'="})
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-5)
    assert page.read_text().count("<section") == 3
    done = monosem("explain-text", folder, tmp_path / "a.csv", "--text", "nope", status=2)
    assert "Its columns are: 'id', 'note'" in done.stderr
    assert not done.stdout
