import pandas as pd
import pytest

from monosem.cohorts.load import load_study
from monosem.cohorts.tables.draft import draft_study
from monosem.errors import UserError
from monosem.settings import RecordSettings


def test_ds004504_keeps_its_people_and_its_strong_predictor(shared_data, tmp_path):
    draft = draft_study(shared_data / "ds004504" / "participants.tsv", "Group", None)
    (tmp_path / "study.yml").write_text(draft)
    study = load_study(str(tmp_path / "study.yml"), None, RecordSettings(), 0)
    cohort = study.cohort("three_class", "iid", 0)
    assert cohort.labels.value_counts().to_dict() == {"A": 36, "F": 23, "C": 29}
    assert cohort.classes[0] == "C"
    assert list(cohort.values) == ["Gender", "Age", "MMSE"]


def test_a_table_is_restricted_unless_its_study_file_says_otherwise(table, load_table):
    assert load_table(table, edit=("public: false", "")).restricted
    assert not load_table(table, edit=("public: false", "public: true")).restricted


@pytest.mark.parametrize(
    ("classes", "tasks"),
    [
        (("no", "yes"), ["binary"]),
        (("0", "01", "1"), ["binary", "three_class"]),
        (("healthy", "../x", '{{ "a": 1 }}', "認知症 #2"), ["binary", "multi_class"]),
    ],
)
def test_classes_keep_their_names_and_decide_the_tasks(classes, tasks, table, load_table):
    study = load_table(table.assign(Group=classes[::-1] * (60 // len(classes))))
    assert study.cohorts["iid"].classes == classes
    assert list(study.tasks) == tasks
    assert list(study.tasks["binary"].classes["iid"].values()) == [classes[:1], classes[1:]]
    assert any("three-class" in line for line in study.left_out) == (len(classes) != 3)


def test_a_hand_written_file_merges_classes_and_words_its_fields(table, tmp_path):
    table.assign(Group=["no", "01", "1.0", "x"] * 15, sex=[1, 1, 9] * 20).to_csv(tmp_path / "t.csv")
    (tmp_path / "study.yml").write_text(
        "table: t.csv\nid: subject_id\nlabel: group\nclasses: {off: no, on: [01, 1]}\n"
        "leave_out: x\nfields:\n  sex: {codes: {1: male}, missing: 9}\n"
        "  weight kg: {wording: mass, unit: kg, subgroup: Body}\n"
    )
    cohort = load_study(str(tmp_path / "study.yml"), None, RecordSettings(), 0).cohorts["iid"]
    assert cohort.labels.value_counts().to_dict() == {"off": 15, "on": 30}
    assert cohort.records()[0].text == f"sex male; mass kg {table['weight_kg'][0]};"
    assert cohort.values["sex"]["P002"] == "unknown"


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("pubic: true", "pubic: unknown key"),
        ("    colour: red", "fields.Seen.colour: unknown key"),
        ("public: true", "occurs twice"),
        ("leave_out: [mci]", "listed twice"),
        ("encoding: klingon", "`encoding` is unknown"),
        ("out_of_distribution: {column: Town}", "either `table`"),
        ("out_of_distribution: {column: Town, values: [Oslo]}", "no 'Oslo' in the column 'Town'"),
        ("  Height: {}", "no column 'Height'"),
    ],
)
def test_a_mistake_in_the_study_file_is_named(more, message, table, load_table):
    with pytest.raises(UserError, match=message):
        load_table(table, more)


def test_a_label_that_is_no_class_is_refused(table, load_table):
    with pytest.raises(UserError, match="column 'Group', line 3: 'MCI' is not one of the classes"):
        load_table(table, edit=(', "MCI"]', "]"))


@pytest.mark.parametrize(
    ("cell", "setting", "value"),
    [
        ("01/02/2024", "date_order: day_first", "2024-02-01"),
        ("01/02/2024", "date_order: month_first", "2024-01-02"),
        ("1,234", "decimal: point", "1234"),
        ("1,234", "decimal: comma", "1.234"),
    ],
)
def test_an_ambiguous_column_is_refused_until_a_setting_decides(
    cell, setting, value, table, load_table
):
    table = table[["Subject ID", "Group"]].assign(x=cell)
    with pytest.raises(UserError, match=f"table.csv, column 'x', line 2: .*`{setting}`"):
        load_table(table)
    assert set(load_table(table, setting).cohorts["iid"].values["x"]) == {value}


def test_whatever_is_dropped_or_blanked_has_a_step_that_holds_no_value(table, load_table, steps):
    table = table.astype(str).assign(result=["+", "-"] * 30)
    table.loc[0, "Group"], table.loc[1, "Subject ID"] = "NA", ""
    table.loc[2:4, "Age"] = ["999", "not done", "-9"]
    study = load_table(table)
    assert [study.flow[0].people, study.flow[-1].people] == [60, 58]
    assert [steps(study, words)[0].people for words in ("No id", "No label")] == [1, 1]
    [blanked] = steps(study, "written as unknown")
    assert (blanked.people, blanked.fields) == (3, ("Age",))
    assert set(study.cohorts["iid"].values["result"]) == {"+", "-"}
    assert not any(character.isdigit() for step in study.flow for character in step.reason)


def test_a_list_of_answers_is_not_taken_for_a_decimal(table, load_table):
    values = load_table(table.assign(symptoms=["1,2", "3"] * 30)).cohorts["iid"].values
    assert set(values["symptoms"]) == {"1,2", "3"}


def test_markup_and_other_scripts_stay_as_they_are(table, load_table):
    note = "=1+1 <b>{{ x }}</b> [SEP] {ref}`a` 頭痛"
    cohort = load_table(table.assign(**{"a: {b}": note})).cohorts["iid"]
    assert cohort.records()[0].text.endswith(f" a: {{b}} {note};")


def with_visits(table, first, second):
    later = table.assign(Visit=second, Age=table["Age"] + 1, Group="MCI")
    return pd.concat([later, table.assign(Visit=first)]).assign(sample_id=range(120))


@pytest.mark.parametrize(
    "visits", [(2, 10), ("bl", "m06"), ("V2", "V10"), ("31/12/2019", "01/01/2020")]
)
def test_each_persons_earliest_visit_is_kept(visits, table, load_table, steps):
    study = load_table(with_visits(table, *visits))
    assert study.cohorts["iid"].records() == load_table(table).cohorts["iid"].records()
    assert steps(study, "later visits")[0].people == 60


def test_visits_in_no_evident_order_need_one(table, load_table):
    visits = with_visits(table, "week 6", "month 3")
    with pytest.raises(UserError, match=r'`visit_order: \["month 3", "week 6"\]`'):
        load_table(visits)
    cohort = load_table(visits, "visit_order: [week 6, month 3]").cohorts["iid"]
    assert list(cohort.labels) == list(table["Group"])


def test_a_person_cannot_appear_twice(table, load_table):
    with pytest.raises(UserError, match="'Subject ID', line 62: .*also on line 2.*`visit: COLUMN`"):
        load_table(pd.concat([table, table[:1]]))
    with pytest.raises(UserError, match="looks like a person's id"):
        load_table(with_visits(table, 1, 2), id="sample_id")
    with pytest.raises(UserError, match="also in"):
        load_table(table, "out_of_distribution: {table: table.csv}")


def test_without_ids_the_split_still_ignores_row_order(table, load_table):
    table = table.drop(columns="Subject ID")
    one, other = (load_table(rows).cohorts["iid"] for rows in (table, table[::-1]))
    assert list(one.parts) == list(other.parts)[::-1]


def test_row_numbers_without_a_header_can_be_the_id(table, load_table):
    numbered = table.drop(columns="Subject ID").reset_index(names="")
    assert set(load_table(numbered).cohorts["iid"].labels.index) == set(map(str, range(60)))


def test_a_rule_sets_people_apart_and_its_column_stays_out(table, load_table):
    table["site"] = ["A"] * 45 + ["B"] * 15
    cohorts = load_table(table, "out_of_distribution: {column: site, values: b}").cohorts
    assert list(cohorts["ood"].labels.index) == list(table["Subject ID"][45:])
    assert len(cohorts["iid"]) == 45 and "site" not in cohorts["iid"].values


def test_a_second_table_may_lack_fields(table, load_table, steps, tmp_path):
    table[45:].drop(columns="Age").to_csv(tmp_path / "other.csv", sep=";", decimal=",")
    study = load_table(table[:45], "out_of_distribution: {table: other.csv}")
    assert set(study.cohorts["ood"].parts) == {"reference", "test"}
    assert steps(study, "Not in this table")[0].fields == ("Age",)
