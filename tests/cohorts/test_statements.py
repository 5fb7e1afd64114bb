import pytest
from notes import CLASSES, invented_notes

from monosem.cohorts.statements import cut, stated

PEOPLE = invented_notes(120)
NAMES = {"Control": "Control", "Dementia": "Dementia", "AD": "Dementia"}


def judged(ill, share, well="", well_share=0, names=NAMES, header="Group"):
    """What is found if those shares of the two classes' notes end with those sentences."""
    place = PEOPLE.index / len(PEOPLE)
    said = PEOPLE.label.map({"Dementia": ill, "Control": well})
    limit = PEOPLE.label.map({"Dementia": share, "Control": well_share})
    labels = PEOPLE.label if names is NAMES else PEOPLE.label.map(CLASSES.index).astype(str)
    return stated(PEOPLE.note + "\n" + said.where(place < limit, ""), labels, names, header)


@pytest.mark.parametrize(
    ("sentence", "share", "phrase"),
    [
        ("Diagnosis: dementia", 1, "diagnosis"),
        ("No fever, diagnosis: hypertension, mild dementia, no delirium.", 0.1, "diagnosis"),
        ("She was diagnosed with vascular dementia in May.", 0.2, "diagnosed"),
        ("ASSESSMENT:\nProbable AD.", 0.2, "ad"),
        ("The patient has dementia.", 0.3, "dementia"),
        ("Problems\n1. Gout\n2. Dementia\n", 0.3, "dementia"),
        ("Dx: Alzheimer's disease", 0.4, "dx"),
        ("Leidet an dementia senilis.", 0.9, "dementia"),
        ("Coded F03", 1, "coded"),
    ],
)
def test_a_note_that_states_its_class_is_found(sentence, share, phrase):
    assert phrase in judged(sentence, share).often


@pytest.mark.parametrize(
    ("ill", "share", "well", "well_share"),
    [
        ("", 0, "", 0),
        ("Family history of dementia.", 0.8, "No signs of dementia.", 0.8),
        ("Family history: dementia.", 0.6, "", 0),
        ("Her mother was diagnosed with dementia.", 0.5, "Diagnosis: dementia ruled out.", 0.05),
        ("We talked about dementia.", 0.8, "We talked about dementia.", 0.2),
        ("Referral diagnosis: dementia.", 0.6, "Referral diagnosis: dementia.", 0.3),
        ("", 0, "She has control over her money.", 0.3),
        ("Eats: ad libitum.", 0.3, "Good sugar control today.", 0.3),
    ],
)
def test_a_note_that_only_uses_the_word_more_often_passes(ill, share, well, well_share):
    assert judged(ill, share, well, well_share) == ([], [])


def test_one_statement_is_only_pointed_out():
    assert judged("Diagnosis: dementia", 0.01) == ([], ["diagnosis"])


def test_classes_of_0_and_1_are_known_by_their_header():
    how = {"names": {"0": "0", "1": "1"}, "header": "Dementia"}
    assert judged("Dementia: yes", 0.5, "Dementia: no", 0.5, **how).often == ["dementia"]
    assert judged("She has dementia.", 0.5, **how).often == ["dementia"]
    assert judged("Her aunt has dementia.", 0.5, **how).often == []


def test_a_cut_leaves_no_trace_and_knows_where_the_rest_was():
    note = "Well. Dx: AD.  Sleeps.\nDx:\n\nGout\nEats.\nDx: none"
    rest = cut(note, ["dx"])
    assert rest.text == "Well. Sleeps.\nEats." == "".join(note[place] for place in rest.places)
    assert rest.spans([(6, 13), (15, 22)]) == ((6, 13),)
