"""Which column is the id, and which orders a person's rows."""

import numpy as np
import pandas as pd
import pytest

from monosem.errors import UserError

RANDOM = np.random.default_rng(2)
PEOPLE = pd.DataFrame(
    {
        "age": RANDOM.integers(55, 90, 120),
        "sex": RANDOM.choice(["F", "M"], 120),
        "score": RANDOM.integers(10, 31, 120),
        "seen": pd.Timestamp("2018-01-01") + pd.to_timedelta(RANDOM.permutation(900)[:120], "D"),
        "Group": ["Control", "AD"] * 60,
    }
)
DOCTOR = RANDOM.integers(0, 25, 120)
CODES = [f"K{number:03}" for number in range(120)]
# Everybody comes back worse after 400 days. The later rows come first.
LATER = PEOPLE.assign(age=PEOPLE.age + 1, seen=PEOPLE.seen + pd.Timedelta(400, "D"), Group="AD")
VISITS = pd.concat([LATER.assign(score=PEOPLE.score - 1), PEOPLE])
SECOND = np.repeat([1, 0], 120)
NOISE = RANDOM.integers(0, 60, 240)


def labels(study):
    return study.cohorts["iid"].labels.value_counts().to_dict()


@pytest.mark.parametrize(
    "columns",
    [
        {"record_id": range(120), "physician_id": DOCTOR + 100},
        {"ID": CODES, "postcode": [f"LS{n}" for n in DOCTOR], "district": DOCTOR % 4},
        {"arzt_id": DOCTOR + 100},
        {"sample": CODES, "family_id": np.arange(120) // 3, "member": np.arange(120) % 3},
    ],
)
def test_a_code_that_different_people_share_is_not_the_id(columns, load_table):
    assert labels(load_table(PEOPLE.assign(**columns))) == {"Control": 60, "AD": 60}


@pytest.mark.parametrize("ids", [CODES, np.arange(120) * 37 + 5000])
def test_an_id_under_any_header_is_known_by_its_rows_agreeing(ids, load_table):
    table = VISITS.assign(row_id=range(240), dossier=[*ids, *ids])
    assert labels(load_table(table)) == {"Control": 60, "AD": 60}


@pytest.mark.parametrize("ids", [np.arange(120) + 1, RANDOM.permutation(900_000)[:120]])
def test_a_person_never_counts_twice_for_want_of_sex_age_and_a_known_header(ids, load_table):
    table = VISITS[["score", "seen", "Group"]].assign(Akte=[*ids, *ids])
    assert labels(load_table(table)) == {"Control": 60, "AD": 60}


def test_an_id_with_a_diarys_many_rows_is_still_the_id(load_table):
    diary = pd.concat(PEOPLE[:20].assign(user_id=range(20), day=day) for day in range(30))
    assert labels(load_table(diary.drop(columns="seen"))) == {"Control": 10, "AD": 10}


def test_among_many_weekly_measures_none_passes_for_the_id(load_table):
    names = [f"week {n}" if n % 2 else f"v{n}" for n in range(80)]
    table = pd.DataFrame(np.random.default_rng(0).normal(50, 15, (200, 80)).round(), columns=names)
    assert len(load_table(table.clip(10, 86).assign(Group=["a", "b"] * 100)).cohorts["iid"]) == 200


def test_a_few_people_who_are_numbered_from_one_do_not_count_twice(load_table):
    table = VISITS[["score", "seen", "Group"]].assign(Akte=[*range(1, 121)] * 2)
    assert labels(load_table(table[table.Akte <= 24])) == {"Control": 12, "AD": 12}


def test_a_single_repeat_among_serial_numbers_is_asked_about(load_table):
    table = pd.concat([PEOPLE, LATER[:1]]).assign(Akte=[*range(1, 121), 1])
    with pytest.raises(UserError, match='`id: "Akte"`'):
        load_table(table)


def test_an_id_that_the_rows_leave_open_is_asked_for_and_one_line_answers(load_table):
    table = PEOPLE.drop(columns="sex").assign(ID=CODES, gp_id=DOCTOR, site=DOCTOR % 3)
    with pytest.raises(UserError, match='`id: "gp_id"`.*`id: "ID"`'):
        load_table(table)
    assert len(load_table(table, 'id: "ID"').cohorts["iid"]) == 120


def test_numbers_that_start_again_at_each_site_merge_nobody(load_table):
    table = PEOPLE.assign(patient_id=np.arange(120) % 40, site=np.arange(120) // 40)
    with pytest.raises(UserError, match='`id: ""`'):
        load_table(table)
    assert len(load_table(table, 'id: ""').cohorts["iid"]) == 120


@pytest.mark.parametrize(
    "columns",
    [
        {"drinks_per_week": NOISE, "Datum": VISITS.seen},
        {"VISITDAY": VISITS.seen.dt.day, "NACCVNUM": SECOND + 1},
        {"VISITMO": VISITS.seen.dt.month, "VISITYR": VISITS.seen.dt.year},
        {"session": [f"s{n}" for n in range(240)][::-1], "days_to_visit": SECOND * (300 + NOISE)},
        {"mês": VISITS.seen.dt.month, "ano": VISITS.seen.dt.year},
        {"Tage seit Einschluss": SECOND * (300 + NOISE), "Bier pro Woche": NOISE},
        {"visits_left": 1 - SECOND, "age": VISITS.age},
    ],
)
def test_the_column_that_really_orders_the_visits_is_chosen(columns, load_table):
    table = VISITS[["sex", "score", "Group"]].assign(subject=CODES * 2, **columns)
    assert labels(load_table(table)) == {"Control": 60, "AD": 60}


def test_columns_that_disagree_on_the_first_visit_are_asked_about(load_table):
    entered = pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.permutation(240), "D")
    table = VISITS.assign(subject=CODES * 2, entered=entered)
    with pytest.raises(UserError, match='`visit: "seen"`'):
        load_table(table)
    assert labels(load_table(table, 'visit: "seen"')) == {"Control": 60, "AD": 60}


def test_the_column_that_orders_the_visits_can_be_a_field(load_table):
    study = load_table(VISITS.drop(columns="seen").assign(subject=CODES * 2))
    assert study.layout["visit"] == ("age",)
    assert study.cohorts["iid"].values["age"].astype(int).tolist() == PEOPLE.age.tolist()
