import json

import pandas as pd
import pytest
from notes import SIGNS, invented_notes, surname

from monosem.cohorts.disclosure import RULE, made_up, shared_words, stand_in
from monosem.cohorts.notes import words
from monosem.cohorts.study import summary
from monosem.cohorts.tables.evidence import spans_in
from monosem.cohorts.tables.new_people import example_table, read_new_people, unusual_values
from monosem.cohorts.tables.study_file import Layout
from monosem.errors import UserError
from monosem.run.records import describe, people_frame, read_study


@pytest.fixture
def notes():
    return invented_notes(48).rename(columns={"label": "Group"})


def kinds(study):
    return {field.name: field.kind for field in study.cohorts["iid"].fields}


def marked(people):
    pairs = zip(people.values.note, people.evidence, strict=True)
    return [[note[start:end] for start, end in spans] for note, spans in pairs]


def passages(row):
    return [row.note[start:end] for start, end in spans_in(row.evidence, row.note)]


def test_notes_beside_fields_stay_untouched(notes, load_table, steps):
    notes = notes.drop(columns="evidence")
    odd = '  "Quoted", ÉCG;\tnormal\r\n\r\n<b>[SEP]</b> e\u0301  a@b.org P0000 '
    notes.loc[:2, "note"] = [odd, "", " N/A\n"]
    study = load_table(notes)
    assert kinds(study) == {"age": "number", "sex": "category", "note": "note"}
    assert study.cohorts["iid"].values.note.tolist() == [odd, "unknown", "unknown", *notes.note[3:]]
    assert not steps(study, "Stray")


def test_text_and_label_are_enough_and_the_order_of_rows_does_not_matter(notes, load_table):
    parts = []
    for frame in (notes, notes[::-1]):
        people = load_table(frame[["note", "Group"]]).cohorts["iid"]
        parts.append(dict(zip(people.values.note, people.parts, strict=True)))
    assert people.has_notes and parts[0] == parts[1] and len(parts[0]) == 48


def test_a_short_remark_is_a_note_only_if_it_is_all_there_is(notes, load_table):
    remarks = [f"came late on day {n} of the long trial" for n in range(48)]
    frame = notes[["id", "age", "Group"]].assign(remark=remarks)
    assert kinds(load_table(frame))["remark"] == "text"
    assert kinds(load_table(frame.drop(columns="age"))) == {"remark": "note"}


def test_of_several_visits_the_earliest_note_is_kept(notes, load_table):
    later = notes.assign(visit=2, note=notes.note + " Seen again.")
    people = load_table(pd.concat([later, notes.assign(visit=1)])).cohorts["iid"]
    assert people.values.note.tolist() == notes.note.tolist()


def test_people_with_the_same_note_share_a_part(notes, load_table, steps):
    copies = notes.assign(id="Q" + notes.id, note=notes.note.str.upper() + "\n")
    stock = copies[:10].assign(id="R" + notes.id[:10], note="No complaints.")
    study = load_table(pd.concat([notes, copies, stock])[["id", "note", "Group"]])
    parts = study.cohorts["iid"].parts
    assert parts[notes.id].tolist() == parts[copies.id].tolist()
    assert set(parts[stock.id]) == {"train"} and (parts == "test").sum() == 24
    assert steps(study, "same note")[0].people == 106


def test_one_shared_note_of_two_is_enough_but_a_set_phrase_is_not(notes, load_table):
    plans = invented_notes(48, seed=1).note
    frame = notes.drop(columns="evidence").assign(
        plan=[*plans[:16].repeat(2), *["As before."] * 16]
    )
    study = load_table(frame)
    parts = study.cohorts["iid"].parts.to_numpy()
    assert kinds(study)["plan"] == "note"
    assert (parts[:32:2] == parts[1:32:2]).all() and "test" in parts[32:]


def test_a_note_that_training_has_is_not_scored_out_of_distribution(notes, load_table):
    frame = notes.drop(columns="evidence").assign(site=["A"] * 36 + ["B"] * 12)
    frame.loc[47, "note"] = frame.note[0]
    study = load_table(frame, "\nout_of_distribution: {column: site, values: [B]}")
    assert study.cohorts["ood"].labels.index.tolist() == frame.id[36:47].tolist()


def test_notes_have_their_own_limit(notes, load_table):
    notes.loc[0, "note"] = "word " * 8_000
    assert len(load_table(notes).cohorts["iid"].values.note.iloc[0]) == 40_000
    notes.loc[0, "note"] = "word " * 30_000
    with pytest.raises(UserError, match="limit is 100,000.*'note'"):
        load_table(notes)


FORMS = {
    "evidence": lambda row: row.evidence,
    "marked": lambda row: json.dumps([[*span, "SIGN"] for span in spans_in(row.evidence, "")]),
    "Rationale": lambda row: " | ".join(passages(row)).lower(),
    "highlights": lambda row: repr(passages(row)),
}


@pytest.mark.parametrize("header", FORMS)
def test_evidence_is_read_and_is_no_field(header, notes, load_table, tmp_path):
    frame = notes.drop(columns="evidence").assign(**{header: notes.apply(FORMS[header], axis=1)})
    frame.insert(1, "letter", invented_notes(48, seed=1).note)
    study = load_table(frame)
    assert list(kinds(study)) == ["note", "age", "sex", "letter"]
    assert marked(study.cohorts["iid"]) == notes.apply(passages, axis=1).tolist()
    shown = (tmp_path / "study.yml").read_text() + describe(study) + summary(study)
    assert not any(word in shown for word in (*SIGNS, "Zq"))


@pytest.mark.parametrize(
    ("cell", "spans"),
    [
        ('[{"value": {"start": 0, "end": 3, "text": "One", "labels": ["x"]}}]', ((0, 3),)),
        ("[(0, 3), (9, 14)]", ((0, 3), (9, 14))),
        ("[array([0, 3]) array([ 9, 14])]", ((0, 3), (9, 14))),
        ("0:3", ((0, 3),)),
        ("[]", ()),
        ("“one”", ((0, 3), (21, 24))),
        ("One two. Five one.", ((0, 8), (16, 25))),
        ("three, five", None),
        ("0-3; 9", None),
    ],
)
def test_forms_of_evidence(cell, spans):
    assert spans_in(cell, "One two.\nThree. Five one.") == spans


def test_starts_and_ends_may_have_a_column_each(notes, load_table):
    first = notes.evidence.str.extract(r"(?P<span_start>\d+)-(?P<span_end>\d+)").astype(float)
    study = load_table(notes.drop(columns="evidence").join(first))
    assert marked(study.cohorts["iid"]) == [own[:1] for own in notes.apply(passages, axis=1)]


def test_quotes_under_another_header_are_asked_about(notes, load_table):
    frame = notes.drop(columns="evidence").assign(why=notes.apply(FORMS["Rationale"], axis=1))
    with pytest.raises(UserError, match='add `evidence: "why"`'):
        load_table(frame)
    study = load_table(frame, "\nevidence: why")
    assert "why" not in kinds(study) and any(marked(study.cohorts["iid"]))


def test_wrong_evidence_is_refused_without_being_quoted(notes, load_table):
    shifted = notes.evidence.str.replace(r"\d+(?=-)", lambda n: str(int(n[0]) + 1), regex=True)
    with pytest.raises(UserError, match="inside a word"):
        load_table(notes.assign(evidence=shifted))
    for cell, problem in [("10-9000", "past the note's"), ("secret words", "neither offsets")]:
        notes.loc[1, "evidence"] = cell
        with pytest.raises(UserError, match=f"'evidence', line 4: .*{problem}") as caught:
            load_table(notes)
        assert cell not in str(caught.value)


def test_a_run_keeps_notes_and_evidence(notes, load_table, tmp_path):
    study = load_table(notes)
    (tmp_path / "records").mkdir()
    (tmp_path / "records/study.json").write_text(describe(study))
    people_frame(study.cohorts["iid"]).to_parquet(tmp_path / "records/iid.parquet")
    assert marked(read_study(tmp_path.joinpath).cohorts["iid"]) == marked(study.cohorts["iid"])


def test_cutting_the_statement_frees_the_note_and_moves_the_evidence(notes, load_table):
    frame = notes.assign(
        note="DIAGNOSIS:\n" + notes.Group + ".\n\n" + notes.note,
        evidence=notes.apply(FORMS["Rationale"], axis=1),
    )
    study = load_table(frame)
    assert "note" not in kinds(study) and study.cohorts["iid"].evidence is None
    assert 'add `cut: ["diagnosis"]`' in summary(study)
    with pytest.raises(UserError, match="No field .* add `cut: "):
        load_table(frame.drop(columns=["age", "sex"]))
    people = load_table(frame, edit=("    kind: note", "    kind: note\n    cut: diagnosis"))
    assert people.cohorts["iid"].values.note.tolist() == notes.note.tolist()
    assert marked(people.cohorts["iid"]) == notes.apply(passages, axis=1).tolist()


def test_a_word_is_shared_by_eight_people_and_a_pasted_note_counts_once(notes, load_table):
    notes.loc[:7, "note"] += " Eight."
    notes.loc[:6, "note"] += " Seven seven."
    notes.loc[38:, "note"] = "Pasted."
    shared = shared_words(load_table(notes.drop(columns="evidence")).cohorts["iid"])
    assert {"eight", "seen"} <= shared
    assert not shared & {"seven", "pasted", surname(0).casefold()}


def test_a_name_or_number_in_one_persons_many_notes_is_not_shared(notes, load_table):
    notes.loc[:29, "note"] += " Mr Zqabcx (ZQABCX, no. 7319) limps."
    people = load_table(notes.drop(columns="evidence")).cohorts["iid"]
    with RULE.set_to(True):
        assert shared_words(people) & {"zqabcx", "7319", "limps"} == {"limps"}
    assert "zqabcx" not in " ".join(made_up(people, 0).values.note)


def test_made_up_notes_have_shared_words_in_an_order_that_nobody_wrote(notes, load_table):
    def said(note):
        return [note[a:b].casefold() for a, b in words(note) if note[a].isalnum()]

    def threes(note):
        return set(zip(own := said(note), own[1:], own[2:], strict=False))

    study = load_table(notes)
    people, layout = study.cohorts["iid"], Layout(**study.layout)
    for note in made_up(people, 0).values.note:
        assert len(said(note)) > 10 and set(said(note)) <= shared_words(people)
        assert not any(threes(note) & threes(real) for real in notes.note)
    values = read_new_people(example_table(people, layout, 0), people, layout)
    assert values.note.tolist() == made_up(people, 0).values.note.tolist()
    assert unusual_values(values, people, layout).empty


def test_a_stand_in_has_only_the_coarse_lengths_of_notes(notes, load_table):
    notes.loc[0, "note"] += " long" * 500
    people = stand_in(load_table(notes)).cohorts["iid"]
    lengths = people.values.note.map(lambda note: len(words(note)))
    assert set(" ".join(people.values.note).split()) == {"word"} and people.evidence is None
    assert lengths.min() > 30 and lengths.max() < 70 and (lengths.value_counts() % 5 == 0).all()


@pytest.mark.parametrize("separator", ["\t", ";"])
def test_commas_in_notes_are_not_taken_for_the_separator(separator, notes, tmp_path, load_file):
    notes["note"] = notes.note.str.replace(r"[.,]\s", ', "so", said,\n', regex=True)
    notes[["Group", "note"]].to_csv(tmp_path / "notes.txt", sep=separator, index=False)
    assert load_file("notes.txt").cohorts["iid"].values.note.tolist() == notes.note.tolist()


def test_a_second_column_of_evidence_is_no_field_either(notes, load_table):
    study = load_table(notes.assign(quoted=notes.note.str[22:].str.partition(".")[0]))
    assert list(kinds(study)) == ["age", "sex", "note"]
    assert marked(study.cohorts["iid"]) == notes.apply(passages, axis=1).tolist()


def test_a_note_on_another_redcap_form_is_merged_untouched(notes, load_table):
    forms = {"redcap_repeat_instrument": "letter", "redcap_repeat_instance": 1}
    letters = notes[["id"]].assign(**forms, note=notes.note)
    frame = pd.concat([letters, notes[["id", "age", "Group"]]]).sort_values("id")
    assert load_table(frame).cohorts["iid"].values.note.tolist() == notes.note.tolist()


def test_a_table_of_one_column_is_not_split_at_its_semicolons(notes, load_table, tmp_path):
    study = load_table(notes[["note", "Group"]])
    new = ["Well; sleeps", "Tired; eats", "Came by bus", "Sore knee; walks; reads"]
    pd.DataFrame({"note": new}).to_csv(tmp_path / "new.csv", index=False)
    values = read_new_people(tmp_path / "new.csv", study.cohorts["iid"], Layout(**study.layout))
    assert values.note.tolist() == new


def test_a_mistaken_column_quotes_no_note(notes, tmp_path, load_file):
    notes[["note", "Group"]].to_csv(tmp_path / "notes.csv")
    for label in ("Diagnosis", "note"):
        with pytest.raises(UserError, match="no column|classes") as caught:
            load_file("notes.csv", label)
        assert "Zq" not in str(caught.value)
