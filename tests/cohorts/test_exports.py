import pandas as pd
import pytest

from monosem.errors import UserError


def visits(table, column, names):
    """A row for each visit. Later visits are at later ages."""
    rows = [table.assign(**{column: name}, Age=table.Age + i) for i, name in enumerate(names)]
    return pd.concat(rows[::-1]).drop(columns="Seen")


def ages(study):
    return study.cohorts["iid"].values["Age"].astype(int).tolist()


@pytest.mark.parametrize("header", ["study_id", "Probandennummer", "患者ID"])
def test_a_repeated_number_is_the_id_under_any_header(header, table, load_table):
    table = table.drop(columns="Subject ID").assign(**{header: range(101, 161)})
    assert ages(load_table(visits(table, "time", [1, 2, 3]))) == table.Age.tolist()
    assert ages(load_table(visits(table, "Messung", [1, 2, 3]))) == table.Age.tolist()
    with pytest.raises(UserError, match='`visit: "Messung"`'):  # only the ages showed its direction
        load_table(visits(table, "Messung", [1, 2, 3]).drop(columns="Age"))


@pytest.mark.parametrize(
    "names", [("baseline_arm_1", "month_6_arm_1", "month_12_arm_1"), ("pre", "post")]
)
def test_redcap_events_and_pre_and_post_need_no_visit_order(names, table, load_table):
    assert ages(load_table(visits(table, "event", names))) == table.Age.tolist()


def test_a_persons_rows_without_a_label_do_not_count_as_visits(table, load_table, steps):
    study = load_table(pd.concat([table[["Subject ID"]].assign(Age=1), table]))
    assert ages(study) == table.Age.tolist()
    assert [step.people for step in steps(study, "No label")] == [60]


@pytest.mark.parametrize("code", [-99, "not assessed", "non évalué"])
def test_a_missing_value_code_among_the_labels_is_no_class(code, table, load_table, steps):
    study = load_table(table.assign(Group=[1, 2, code] * 20))
    assert study.cohorts["iid"].classes == ("1", "2")
    assert [step.people for step in steps(study, "leaves out")] == [20]


@pytest.mark.parametrize(
    ("values", "unknown"),
    [([*range(22, 31), 88], 6), ([*range(1, 10), -1], 6), ([-1, 0, 1, 0, 1], 0)],
)
def test_a_code_beside_a_scale_is_missing_but_a_step_of_it_is_not(
    values, unknown, table, load_table
):
    study = load_table(table.assign(score=values * (60 // len(values))))
    assert (study.cohorts["iid"].values["score"] == "unknown").sum() == unknown
