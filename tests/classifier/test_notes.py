"""Notes as records: their words, their sentences, deletion, and reading them in windows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy
from toys import saved_classifier, toy_classifier

from monosem.attribution.games import Deleting, Masking
from monosem.classifier.bring import starting_classifier
from monosem.classifier.finetune import fine_tune
from monosem.classifier.quality import logistic_probabilities
from monosem.cohorts.study import Cohort, Field, note_record, write_record
from monosem.errors import UserError
from monosem.settings import ClassifierSettings

NOTE = Field("note", "note", "Notes", "note")
WORDS = ["fever", "cough", "no", "mild", "pain", "sleeps", "well", "today", "."]


def values(record):
    return [record.text[span.value_start : span.value_end] for span in record.spans]


def cohort_of(*lengths):
    draws, ids = np.random.default_rng(0), pd.Index([f"p{n}" for n in range(len(lengths))])
    notes = pd.DataFrame({"note": [" ".join(draws.choice(WORDS, n)) for n in lengths]}, ids)
    return Cohort("notes", (NOTE,), ("a", "b"), notes, pd.Series("a", ids), pd.Series("train", ids))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("BP 120/80, T 37.5.", ["BP", "120/80", ",", "T", "37.5", "."]),
        ("doesn't self-harm (yet)", ["doesn't", "self-harm", "(", "yet", ")"]),
        ("fever.cough/pain", ["fever", ".", "cough", "/", "pain"]),
        ("头痛 ok हिन्दी 👩‍⚕️", ["头", "痛", "ok", "हिन्दी", "👩‍⚕️"]),
        (" \n\u200b\ufffd", []),
    ],
)
def test_words(text, expected):
    assert values(note_record(text)) == expected


@pytest.mark.parametrize(
    "sentences",
    [
        ["Seen by Dr. Who, e.g. on 3.5 mg.", "denies pain.", "Why?"],
        ["Plan:\n", "1. Rest\n", "2. Fluids"],
        ["The line was\nwrapped here.\n", "p53 rose .\n", "Low vitamin D .\n", "So"],
        ["She is 71.", "Well."],
        ["头痛。", "没有发烧。"],
    ],
)
def test_sentences(sentences):
    assert values(note_record(" ".join(sentences)).by("sentence")) == [s.strip() for s in sentences]


@settings(deadline=None, derandomize=True)
@given(st.text(), st.text(), st.sampled_from(["word", "sentence"]))
def test_spans_cover_the_text_and_point_into_their_own_cells(first, second, unit):
    cells = [first, "71", second]
    record = write_record([NOTE, Field("age", "age", "", "number"), NOTE], cells).by(unit)
    assert "".join(record.text[span.start : span.end] for span in record.spans) == record.text
    places = zip(record.owners, record.cell_offsets(), strict=True)
    assert [cells[owner][start:end] for owner, (start, end) in places] == values(record)


def test_deleting_never_joins_two_words():
    record = note_record("No fever/cough, (mild) pain")
    kept = [word not in {"No", "/", "("} for word in values(record)]
    assert record.keeping(kept).text == "fever cough, mild) pain"


@pytest.mark.parametrize("encoder", ["tiny-modernbert", "tiny-bert"])
def test_a_long_note_is_the_mean_over_its_windows(encoder):
    people = cohort_of(50, 3, 21)
    classifier, records = toy_classifier(people, encoder), people.records()
    classifier.context = 16
    tokens = classifier.tokenize(records)
    for row, record in enumerate(records):
        opening, *own, closing = classifier.tokenizer.encode(record.text).ids
        assert tokens.ids[row][tokens.content[row]].tolist() == own
        windows = [[opening, *part, closing] for part in np.array_split(own, -(-len(own) // 14))]
        states = [classifier.encoder(torch.tensor([ids]))[0][0, 1:-1] for ids in windows]
        expected = classifier.head(torch.cat(states).mean(0))
        torch.testing.assert_close(classifier.logits(records)[row], expected, atol=1e-4, rtol=0)
        for cut in (classifier, classifier.at(1)):
            alone = tokens[row : row + 1]
            through = cut.tail(cut.trunk(cut.embed(alone)), alone)[0]
            padded = cut.tail(cut.hidden(tokens), tokens)[row]
            torch.testing.assert_close([through, padded], [expected] * 2, atol=1e-4, rtol=0)


def test_somebody_elses_head_refuses_a_long_note(tmp_path):
    people = cohort_of(5, 80)
    folder = saved_classifier(tmp_path, people, "bert", max_position_embeddings=32)
    classifier = starting_classifier(ClassifierSettings(encoder=folder), people, 0)
    with pytest.raises(UserError, match="cannot read notes in windows"):
        classifier.logits(people.records())


def test_the_games_on_words():
    classifier, record = toy_classifier(cohort_of(50)), note_record("no fever today")
    kept = torch.tensor([[True, False, True], [False] * 3])
    expected = classifier.logits([note_record("no today"), note_record("")])
    assert expected.isfinite().all()
    torch.testing.assert_close(Deleting(classifier, record)(kept), expected)
    pain = classifier.tokenizer.encode("no pain").ids[2]
    expected = classifier.logits([note_record("no pain today")])
    torch.testing.assert_close(Masking(classifier, record, pain)(kept[:1]), expected)


def test_a_batch_of_notes_in_parts_takes_the_step_of_the_whole_batch():
    people = cohort_of(900, 3, 700, 40, 1200, 20)
    people = replace(people, labels=pd.Series(list("ababab"), people.labels.index))
    classifier = toy_classifier(people, dtype=torch.float64)
    classifier.context = 64
    expected = cross_entropy(classifier.logits(people.records()), torch.tensor(people.targets()))
    once = ClassifierSettings(epochs=1, min_steps=1, checks=1)
    curve = fine_tune(classifier, people, None, once, seed=0)
    assert curve.train.item() == pytest.approx(expected.item())


def test_tf_idf_reads_the_words_of_any_script():
    people = cohort_of(*[12] * 40)
    labels = pd.Series(list("ab" * 20), people.labels.index)
    notes = people.values.assign(
        note=people.values.note + labels.map({"a": "他很好", "b": "他很痛"})
    )
    people = replace(people, values=notes, labels=labels)
    train, test = people.select(labels.index[:30]), people.select(labels.index[30:])
    assert logistic_probabilities(train, test).argmax(1).tolist() == test.targets()
