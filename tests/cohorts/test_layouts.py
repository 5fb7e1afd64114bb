"""Exports that are not one header above a row a person, in training and among new people."""

import gzip
import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from monosem.cohorts.tables.new_people import read_new_people
from monosem.cohorts.tables.study_file import Layout
from monosem.errors import UserError

PEOPLE = [
    (f"P{n:02}", 60 + n % 23, 20 + n % 7, 10 + n % 11, ("CN", "AD")[n % 2]) for n in range(40)
]
FRAME = pd.DataFrame(PEOPLE, columns=["id", "age", "a", "b", "Group"])
BODY = FRAME.to_csv(index=False, header=False)
REDCAP = ("redcap_event_name", "redcap_repeat_instrument", "redcap_repeat_instance")
IMPORT_IDS = ",".join(['"{""ImportId"":""QID1""}"'] * 5)


def text(study, row=0):
    return study.cohorts["iid"].records()[row].text


def new_people(given, study, **changes):
    stored = json.loads(json.dumps(study.layout | changes))
    return read_new_people(given, study.cohorts["iid"], Layout(**stored))


def assert_read_back(given, study):
    assert new_people(given, study).to_dict() == study.cohorts["iid"].values.to_dict()


@pytest.mark.parametrize(
    ("header", "record"),
    [
        ("id,age,MMSE,,Group\n,,Baseline,Year 1,", "age 60; mmse baseline 20; mmse year 1 10;"),
        ("id,age,MMSE,,Group\n,,2019,2020,", "age 60; mmse 2019 20; mmse 2020 10;"),
        (",,Left,Right,Study\nid,age,grip,grip,Group", "age 60; left grip 20; right grip 10;"),
        ("id,age,a,b,Group\n,years,,kg,", "age years 60; a 20; b kg 10;"),
        ("id,Q1,Q2,Q3,Group\nID,Age?,Sleep?,Mood?,Which?", "Age? 60; Sleep? 20; Mood? 10;"),
        (f"id,Q1,Q2,Q3,Group\nID,Age?,A?,B?,Which?\n{IMPORT_IDS}", "Age? 60; A? 20; B? 10;"),
        ("id,age,Complete?,Complete?,Group", "age 60; complete? (1) 20; complete? (2) 10;"),
        ("id,age,sym___1,sym____1,Group", "age 60; sym 1 20; sym -1 10;"),
    ],
)
def test_every_row_of_a_header_names_the_field(header, record, load_file, tmp_path):
    (tmp_path / "t.csv").write_text(f"{header}\n{BODY}")
    study = load_file("t.csv")
    assert (text(study), len(study.cohorts["iid"])) == (record, 40)
    assert_read_back(tmp_path / "t.csv", study)


def test_a_first_person_with_words_for_numbers_is_no_header(load_table):
    table = FRAME.astype(str)
    table.loc[0, ["id", "age", "a", "b"]] = "first", "not done", "refused", "refused"
    assert len(load_table(table).cohorts["iid"]) == 40


@pytest.mark.parametrize("separator", ["\t", " ", ","])
def test_rs_row_names_need_no_header(separator, load_file, tmp_path):
    FRAME.set_index("id").to_csv(tmp_path / "t.txt", sep=separator, index_label=False, quoting=2)
    assert text(load_file("t.txt")) == "age 60; a 20; b 10;"


def test_an_unquoted_comma_in_every_row_is_not_taken_for_row_names(load_file, tmp_path):
    (tmp_path / "t.csv").write_text(f"id,age,weight,Group\n{BODY}")
    with pytest.raises(UserError, match="Put quotes around"):
        load_file("t.csv")


def test_a_codebook_and_a_summary_are_told_from_the_data(load_file, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Variable": list(FRAME), "Meaning": "?"}).to_excel(book, sheet_name="Key")
        FRAME.groupby("Group").age.mean().to_excel(book, sheet_name="Means")
        FRAME.to_excel(book, sheet_name="Data", index=False)
    assert text(load_file("t.xlsx")) == "age 60; a 20; b 10;"


@pytest.mark.parametrize("suffix", ["sav", "dta", "xpt", "sas7bdat", "parquet", "csv.gz", "sav.gz"])
def test_other_formats_give_the_records_that_csv_gives(suffix, load_file, load_table, tmp_path):
    table, path = FRAME.assign(b=FRAME.b / 8), tmp_path / f"t.{suffix}"
    if suffix == "parquet":
        table.astype({"b": "float32", "Group": "category"}).set_index("id").to_parquet(path)
    elif suffix == "csv.gz":
        table.to_csv(path, index=False)
    else:
        getattr(pyreadstat, f"write_{suffix.removesuffix('.gz').replace('xpt', 'xport')}")(
            table, path
        )
    if suffix == "sav.gz":
        path.write_bytes(gzip.compress(path.read_bytes()))
    study = load_file(path.name)
    assert study.cohorts["iid"].records() == load_table(table).cohorts["iid"].records()
    assert_read_back(path, study)
    path.write_bytes(b"id,Group\n" * 99)
    with pytest.raises(UserError, match="again"):
        load_file(path.name)


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_a_files_labels_give_the_wording_codes_and_missing_values(suffix, load_file, tmp_path):
    table = FRAME.assign(a=[9, 1, 2, 2] * 10, b=np.arange(40) % 11, Group=[2, 1] * 19 + [1, 3])
    table.loc[0, "age"] = 50
    labels = {
        "a": {1: "male", 2: "female", 9: "Refused"},
        "b": {0: "no pain", 10: "the worst"},
        "Group": {1: "Dementia", 2: "Healthy", 3: "Unknown"},
    }
    declared = {"missing_ranges": {"age": [{"lo": 0, "hi": 55}]}} if suffix == "sav" else {}
    path, wordings = tmp_path / f"t.{suffix}", {"a": "Sex", "b": "Pain"}
    write = getattr(pyreadstat, f"write_{suffix}")
    write(table, path, column_labels=wordings, variable_value_labels=labels, **declared)
    study = load_file(path.name)
    assert (study.cohorts["iid"].classes, len(study.cohorts["iid"])) == (
        ("Healthy", "Dementia"),
        39,
    )
    assert text(study) == f"age {'unknown' if declared else 50}; Sex unknown; Pain 0;"
    assert text(study, 1) == "age 61; Sex male; Pain 1;"
    assert_read_back(table[:39], study)


def redcap(*forms):
    """Each form is an event, an instrument, an instance, and the columns that it fills."""
    rows = [
        {"record_id": int(person["id"][1:])}
        | dict(zip(REDCAP, place, strict=True))
        | ({name: person[name] for name in names} if isinstance(names, list) else names)
        for person in FRAME.to_dict("records")
        for *place, names in forms
    ]
    return pd.DataFrame(rows).dropna(axis=1, how="all")


LATER = {"age": 1, "a": 1, "b": 1}
FORMS = {
    "a repeating form": redcap(
        (None, None, None, ["age", "Group"]),
        (None, "tests", 1, ["a", "b"]),
        (None, "tests", 2, LATER),
    ),
    "a repeating label": redcap(
        (None, None, None, ["age"]),
        (None, "clinic", 1, ["a", "b", "Group"]),
        (None, "clinic", 2, LATER | {"Group": "AD"}),
    ),
    "events": redcap(
        ("enrollment_arm_1", None, None, ["age"]),
        ("baseline_arm_1", None, None, ["a", "b", "Group"]),
        ("month_6_arm_1", None, None, LATER | {"Group": "AD"}),
    ),
    "events of any name, with forms": redcap(
        ("consent_arm_1", None, None, ["age"]),
        ("week_2_arm_1", "labs", 1, {"a": 1}),
        ("week_2_arm_1", "labs", 2, ["a"]),
        ("month_3_arm_1", None, None, ["Group"]),
        ("month_3_arm_1", "scan", 1, ["b"]),
        ("month_3_arm_1", "scan", 2, LATER),
        ("close_arm_1", None, None, LATER),
    ),
    "one event": redcap(("intake_arm_1", None, None, ["age", "a", "b", "Group"])),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_persons_forms_make_one_record_with_nothing_from_later(name, load_table):
    study = load_table(FORMS[name])
    cohort = study.cohorts["iid"].select(list(map(str, range(40))))
    assert cohort.values.astype(int).to_numpy().tolist() == [list(p[1:4]) for p in PEOPLE]
    assert cohort.labels.tolist() == FRAME.Group.tolist()
    assert (
        sum(step.people for step in study.flow if step.action == "dropped") == len(FORMS[name]) - 40
    )
    assert_read_back(FORMS[name], study)
    assert_read_back(FORMS[name].drop(columns="Group"), study)


def dated(*days, event=None):
    """The label's form is of 1 June. Another form has those dates, and its instance as `a`."""
    labs = [(event, "labs", n, {"a": n, "drawn": day}) for n, day in enumerate(days, 1)]
    label = (event and "baseline_arm_1", "clinic", 1, ["b", "Group"])
    table = redcap((event, None, None, ["age"]), *labs, label)
    table.loc[table.Group.notna(), "seen"] = "2020-06-01"
    born = pd.Timestamp("1930-01-01") + pd.to_timedelta(table.record_id * 300, "D")
    table.loc[table.age.notna(), ["consent", "dob"]] = pd.DataFrame(
        {"consent": "2019-01-01", "dob": born.astype(str)}
    )
    return table


@pytest.mark.parametrize("event", [None, "enrollment_arm_1"])
@pytest.mark.parametrize(
    ("days", "instance"),
    [
        (["2020-06-02", "2020-09-01"], None),
        (["2020-06-01", "2020-09-01"], "1"),
        (["2020-01-01", "2020-05-30", "2021-01-01"], "2"),
        (["2021-01-01", "2020-05-30"], "2"),
    ],
)
def test_a_form_dated_after_the_label_stays_out(days, instance, event, load_table):
    table = dated(*days, event=event)
    study = load_table(table)
    assert set(study.cohorts["iid"].values.get("a", [None])) == {instance}
    assert_read_back(table, study)
    assert_read_back(table.drop(columns="Group"), study)


def test_dates_on_both_sides_of_a_form_are_asked_about_and_one_line_answers(load_table):
    table = dated("2020-03-01")
    table.loc[table.Group.notna(), "onset"] = "2018-01-01"
    with pytest.raises(UserError, match='`form_dates: .*"seen"'):
        load_table(table)
    assert set(load_table(table, "form_dates: [seen, drawn]").cohorts["iid"].values["a"]) == {"1"}


def test_events_that_somebody_sorted_need_an_order(load_table):
    table = FORMS["events of any name, with forms"]
    with pytest.raises(UserError, match="`visit_order: "):
        load_table(table.sort_values(["record_id", "redcap_event_name"]))


def test_an_error_in_a_merged_form_names_the_forms_own_line(load_table):
    table = FORMS["events"].astype({"age": object})
    table.loc[3, "age"] = "old"
    with pytest.raises(UserError, match="column 'age', line 5: 'old'"):
        load_table(table)


def test_a_run_stored_before_forms_were_merged_still_explains_each_row(load_table):
    study = load_table(FORMS["events"])
    stored = {"fields": study.layout["fields"], "id": "record_id", "visit": "redcap_event_name"}
    values = read_new_people(FORMS["events"], study.cohorts["iid"], Layout(**stored))
    assert values.loc["0, baseline_arm_1"].tolist() == ["unknown", "20", "10"]
