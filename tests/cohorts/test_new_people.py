import numpy as np
import pandas as pd
import pytest

from monosem.cohorts.disclosure import made_up
from monosem.cohorts.load import load_study
from monosem.cohorts.nhanes import nhanes_files
from monosem.cohorts.simulator.load import write_simulated
from monosem.cohorts.study import LIMITS
from monosem.cohorts.tables.new_people import example_table, read_new_people, unusual_values
from monosem.cohorts.tables.study_file import Layout
from monosem.errors import UserError
from monosem.settings import RecordSettings


def read(given, study, id=None, **options):
    return read_new_people(given, study.cohorts["iid"], Layout(**study.layout | options), id)


def assert_as_in_training(values, study):
    known = study.cohorts["iid"].values
    both = values.index.intersection(known.index)
    assert len(both) == min(len(values), len(known))
    assert values.loc[both].to_dict("index") == known.loc[both].to_dict("index")


@pytest.fixture
def untidy(table):
    table["Sex"] = [1, 2, 2, 1, 9] * 12
    table["Note"] = [f"seen by  {word} twice" for word in "abcdefgh"] * 7 + ["1.234"] * 4
    table.loc[3, "Town"], table.loc[4, "weight_kg"] = " LYON", np.nan
    return table


@pytest.fixture
def own(untidy, load_table):
    coded = '    wording: "sex"\n    kind: number'
    words = '    wording: "sex"\n    kind: category\n    codes: {1: 2, 2: woman}'
    return load_table(untidy, edit=(coded, words))


@pytest.fixture(scope="module")
def adni(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adni")
    write_simulated(folder, 0)
    return load_study("adni", folder, RecordSettings(), 0), folder


def test_the_training_table_gives_the_training_records_from_a_file_or_a_frame(
    own, untidy, tmp_path
):
    assert set(own.cohorts["iid"].values.Sex) == {"2", "woman", "unknown"}
    assert_as_in_training(read(tmp_path / "table.csv", own), own)
    other = untidy.iloc[::-1, ::-1].drop(columns="Group").assign(extra=1)
    other = other.astype({"weight_kg": "float32", "Sex": float, "Town": "category", "Age": "Int64"})
    other["Seen"] = pd.to_datetime(other.Seen)
    values = read(other.set_index("Subject ID"), own)
    assert_as_in_training(values, own)
    assert list(values.index) == list(other["Subject ID"])


def test_a_persons_words_do_not_depend_on_who_else_is_in_the_table(own, untidy):
    assert read(untidy.iloc[[3]], own).Town.item() == "Lyon"
    assert list(read(untidy[:3].assign(Town=["oslo", "OSLO", "OSLO"]), own).Town)[0] == "oslo"


def test_the_surveys_own_codes_give_the_training_records(shared_data, tmp_path):
    study = load_study("nhanes", shared_data / "nhanes", RecordSettings(), 0)
    names, people = list(study.cohorts["iid"].values), study.cohorts["iid"].values.index
    tables = {}
    for name, path in nhanes_files(shared_data / "nhanes").items():
        table = pd.read_sas(path, format="xport").set_index("SEQN").filter(names)
        tables.setdefault(name.split("_")[0], []).append(table)
    raw = pd.concat([pd.concat(cycles) for cycles in tables.values()], axis=1)
    raw.loc[people.astype(float)].to_csv(tmp_path / "new.csv")
    for given in (raw.loc[people.astype(float)], tmp_path / "new.csv"):
        assert_as_in_training(read(given, study), study)


def test_adni_people_may_come_in_the_records_words_and_under_their_wordings(adni, tmp_path):
    cohort = adni[0].cohorts["iid"]
    worded = cohort.values.rename(columns={field.name: field.wording for field in cohort.fields})
    worded.to_csv(tmp_path / "new.csv")
    assert_as_in_training(read(tmp_path / "new.csv", adni[0]), adni[0])


def test_adnis_codes_are_read_and_pounds_are_refused(adni):
    row = adni[0].cohorts["iid"].values[:1].assign(PTGENDER=2, AVTOT1=-4, VSWEIGHT=70.4)
    values = read(row.assign(VSWTUNIT=2), adni[0]).iloc[0]
    assert (values.PTGENDER, values.AVTOT1, values.VSWEIGHT) == ("female", "unknown", "70")
    with pytest.raises(UserError, match="VSWEIGHT must be in kilograms"):
        read(row.assign(VSWTUNIT=1), adni[0])


def test_the_example_is_read_back_as_the_people_that_it_shows(own, adni, tmp_path, caplog):
    for study in (own, adni[0]):
        cohort = study.cohorts["iid"]
        example_table(cohort, Layout(**study.layout), 0).to_csv(tmp_path / "e.csv", index=False)
        values, shown = read(tmp_path / "e.csv", study), made_up(cohort, 0).values
        assert "Rounded" not in caplog.text
        assert values.to_dict() == read(shown.replace({"Sex": {"2": "1"}}), study).to_dict()
        caplog.clear()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="Age"), "no column 'Age'.*--example"),
        (lambda t: t[:0], "no rows"),
        (lambda t: t.iloc[[0, 1, 0]], "'P000' is also on line"),
        (lambda t: t.assign(**{"Subject ID": ""}), "there is no id"),
        (lambda t: t.assign(Age="old"), "'old' is not a number. Mend the cell, or leave"),
        (lambda t: t.assign(Seen="01/02/2024"), "--date-order day_first"),
        (lambda t: t.assign(Town="x" * 40_000), "characters, and the limit is 30,000"),
        (lambda t: t.assign(**dict.fromkeys(t.columns[1:], "")), "no value in any field"),
        (lambda t: pd.concat([t, t.Age], axis=1), "more than one column 'Age'"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(own, untidy, tmp_path, change, message):
    change(untidy[:3]).to_csv(tmp_path / "new.csv", index=False)
    for given in (tmp_path / "new.csv", change(untidy[:3])):
        with pytest.raises(UserError, match=message):
            read(given, own)


def test_a_table_past_the_limit_is_refused(own, untidy, monkeypatch):
    monkeypatch.setitem(LIMITS, "people", 59)
    with pytest.raises(UserError, match="60 people, and the limit is 59"):
        read(untidy, own)


def test_each_visit_is_kept_and_rows_without_ids_are_numbered(own, untidy, caplog):
    visits = untidy.iloc[[0, 0]].assign(wave=["bl", "m12"])
    assert list(read(visits, own, visit="wave").index) == ["P000, bl", "P000, m12"]
    assert list(read(visits, own, "wave").index) == ["bl", "m12"]
    assert list(read(visits.drop(columns="Subject ID"), own).index) == ["row 1", "row 2"]
    assert "no id column" in caplog.text


def test_a_row_of_totals_and_a_footnote_are_named_and_left_out(own, untidy, tmp_path, caplog):
    (tmp_path / "new.csv").write_text(untidy[:2].to_csv(index=False) + "Total,150\nA note\n")
    assert list(read(tmp_path / "new.csv", own).index) == ["P000", "P001"]
    assert "line 4: 'Total' is not a person" in caplog.text and "line 5: no field" in caplog.text


def test_values_that_training_never_met_are_named_and_no_others(own, untidy):
    training, layout = own.cohorts["iid"].fitting(), Layout(**own.layout)
    assert unusual_values(training.values, training, layout).empty
    new = training.values[:2].copy()
    new.iloc[0, new.columns.get_indexer(["Age", "Town"])] = "100", "Oslo"  # "100" < "55" as text
    new.iloc[1, new.columns.get_indexer(["Age", "Seen"])] = "unknown", "2019-12-31"
    found = unusual_values(new, training, layout)
    assert list(zip(found.id, found.field, found.problem.str[:7], strict=True)) == [
        (new.index[0], "Age", "above t"),
        (new.index[0], "Town", "a categ"),
        (new.index[1], "Age", "missing"),
        (new.index[1], "Seen", "below t"),
    ]
    ages = training.values.Age.astype(int)
    assert found.training[0] == f"{ages.min()} to {ages.max()}"


@pytest.fixture
def measured(table, load_table):
    """Whole years but for three people, a dose that is mostly zero, a change, and a count."""
    table = table[["Subject ID", "Group", "Age"]].astype({"Age": float})
    table.loc[:2, "Age"] = 64.1, 70.25, 81.5
    table["dose"] = [0] * 56 + [0.25, 1.75, 0.35, 2.15]
    table["change"] = [-1.5, -0.2, 0, 0.4, 1.1, 2.3, 0.7, "<-2", 3.2, 1.9] * 6
    table["falls"] = [1, 2, 3, 4, 0] * 12
    return table, load_table(table)


@pytest.mark.parametrize(
    ("name", "cell", "value"),
    [
        ("Age", 64.1, "64"),
        ("Age", 64.9, "65"),
        ("Age", ">89.7", ">89"),
        ("dose", 0.4567, "0.46"),
        ("change", -0.04, "0"),
        ("change", "<0.04", "<0.1"),
        ("dose", "≤0.07", "<=0.07"),
        ("falls", "never", "0"),
    ],
)
def test_a_new_number_is_written_as_training_wrote_its_field(name, cell, value, measured):
    table, study = measured
    assert read(table[5:6].assign(**{name: cell}), study)[name].item() == value


def test_a_bound_is_unusual_unless_training_met_it(measured):
    table, study = measured
    values = read(table[5:8].assign(change=["<-2", "<1", ">9"]), study)[["change"]]
    found = unusual_values(values, study.cohorts["iid"], Layout(**study.layout))
    assert found.problem.tolist() == ["a bound that training never met", "above the training range"]
    assert found.training[0] == "<-2 to 3.2"


def test_somebody_from_the_cohort_keeps_their_own_decimals(measured):
    table, study = measured
    assert list(read(table, study).Age[:3]) == ["64.1", "70.25", "81.5"]
    assert_as_in_training(read(table, study), study)


def test_somebody_out_of_distribution_keeps_their_own_decimals(measured, load_table):
    table = measured[0].assign(site=["B"] * 15 + ["A"] * 45)
    study = load_table(table, "out_of_distribution: {column: site, values: B}")
    cohorts, layout = study.cohorts, Layout(**study.layout)
    new = pd.concat([table[:2], table[2:3].assign(falls=0)])
    values = read_new_people(new, cohorts["iid"], layout, None, cohorts.values())
    assert list(values.Age) == ["64.1", "70.25", "82"]
