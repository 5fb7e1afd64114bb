"""Codes, words and bounds among numbers, and columns that name somebody."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from babel import Locale
from sklearn import datasets

from monosem.attribution.groups import retested
from monosem.classifier.quality import logistic_probabilities
from monosem.cohorts.disclosure import stand_in
from monosem.cohorts.levels import fit_levels
from monosem.errors import UserError
from monosem.report.cohorts import measurements

UNKNOWN = "unknown"
MMSE = [30] * 12 + [*range(18, 30)] * 3


def written(load_table, table, cells, name="x", more=""):
    """The values that a column of these cells, repeated to fill the table, is given."""
    study = load_table(table.assign(**{name: (list(cells) * 60)[:60]}), more)
    return study.cohorts["iid"].values[name].tolist()[: len(cells)]


@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        (MMSE, [88, 95, 96, 97, 98, -4]),
        (MMSE + MMSE[:11], [99]),
        (range(40, 300, 5), [995, 996, 998]),
        (np.arange(18, 35, 0.4).round(1), [888.8] * 3),
        ([0, 1, 2, 3] * 12, [8, 8, 8, 9, 9, 9, -4, -4, -4]),
        (range(45, 100), [-1]),
        ([1, 2, 3, 4, 5] * 11, [-1, -2, -3]),
        (MMSE, [991, 992, 993, 994]),
    ],
)
def test_codes_beside_a_scale_are_missing(scale, codes, table, load_table):
    values = written(load_table, table, [*codes, *scale][:60])
    assert [value == UNKNOWN for value in values] == [i < len(codes) for i in range(len(values))]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("crp", [88, 99, *range(1, 30), *range(1, 30)]),
        ("score change", [-4, -1, *[*range(9)] * 6]),
        ("x", [-2, -1, 0, 1, 2, 3, 4]),
        ("x", [99, *range(60, 90), *range(60, 89)]),
        ("x", [92, 94, 95, 96, 97, 98, 99]),
        ("x", [0, 1, 2, 4, 8]),
    ],
)
def test_values_that_look_like_codes_are_kept(name, cells, table, load_table):
    assert written(load_table, table, cells, name) == list(map(str, cells))


def test_a_number_that_may_be_either_is_asked_about_and_one_line_answers(table, load_table):
    cells = [-1, *range(9)]
    with pytest.raises(UserError, match=r"'x' holds -1.*`missing: \[\"-1\"\]`.*`missing: \[\]`"):
        written(load_table, table, cells)
    assert written(load_table, table, cells, more='    missing: ["-1"]')[0] == UNKNOWN
    assert written(load_table, table, cells, more="    missing: []")[0] == "-1"


@pytest.mark.parametrize("cells", [[-1, *range(9)], [-1, 0, 1], [-2, -1, 0, 1, 2]])
def test_another_columns_code_does_not_settle_a_minus_one_beside_zero(cells, table, load_table):
    table.loc[:3, "weight_kg"] = -1
    table["y"] = np.random.default_rng(0).permutation((cells * 20)[:60])
    with pytest.raises(UserError, match="'y' holds .*-1"):
        load_table(table)
    study = load_table(table, "    missing: []")
    assert (study.cohorts["iid"].values["y"] == "-1").sum() == (table["y"] == -1).sum()


def test_one_line_says_that_a_code_holds_in_every_field(table, load_table):
    table = table.assign(x=[-1, *range(9)] * 6, y=[*range(9), -1] * 6)
    values = load_table(table, edit=('missing: ["NA"', 'missing: [-1, "NA"')).cohorts["iid"].values
    assert (values[["x", "y"]] == UNKNOWN).sum().tolist() == [6, 6]


@pytest.mark.parametrize(
    "cells", [[-1] * 2 + [0, 1] * 29, [-1, -2, -3] + [0, 1, 2, 3] * 14, [99] * 8 + [*range(50, 96)]]
)
def test_a_step_that_far_too_few_or_too_many_hold_is_asked_about(cells, table, load_table):
    with pytest.raises(UserError, match=f"'x' holds .*{cells[0]}"):
        written(load_table, table, cells)


def test_the_tail_of_a_count_is_asked_about_as_a_whole(table, load_table):
    with pytest.raises(UserError, match=r"holds 7, 8, 9.*`missing: \[\]` if they are values"):
        written(load_table, table, [7, 8, 8, 8, 9, *[0, 1, 2, 3, 4, 5] * 9])


def test_the_tail_of_a_signed_score_is_kept(table, load_table):
    cells = [-8, -5, -4, -3, -2, -2, *[-1, 0, 1, 2, 3] * 10, 4, 5, 6, 7]
    assert written(load_table, table, cells) == list(map(str, cells))


@pytest.mark.parametrize(
    ("cells", "value"),
    [
        (["none", 1, 2, 3, 4], "0"),
        (["keine", 1, 2, 3, 4], "0"),
        (["daily", "never", 1, 2, 3, 4, 5], "daily"),
        (["None", *range(60, 80)], UNKNOWN),
        (["not done", *range(10, 30)], UNKNOWN),
        (["Não realizado", *range(10, 30)], UNKNOWN),
    ],
)
def test_a_word_among_numbers_keeps_its_meaning(cells, value, table, load_table):
    assert written(load_table, table, cells)[0] == value


@pytest.mark.parametrize("word", ["none", "negative", "about 3"])
def test_a_word_of_unclear_meaning_is_asked_about(word, table, load_table):
    cells = [word, *np.arange(0, 29.5, 0.5)]
    with pytest.raises(UserError, match=f"column 'x', line 2.*`codes: {{\"{word}\": "):
        written(load_table, table, cells)
    assert written(load_table, table, cells, more=f'    codes: {{"{word}": 0}}')[0] == "0"


@pytest.mark.parametrize(
    ("cell", "value"), [("<5", "<5"), ("≤ 0.50", "<=0.5"), ("≥ 90", ">=90"), ("90+", ">=90")]
)
def test_a_bound_keeps_its_sign_and_leaves_the_column_a_number(
    cell, value, table, load_table, steps
):
    study = load_table(table.assign(x=[cell, *range(10, 39)] * 2))
    cohort = study.cohorts["iid"]
    assert (cohort.fields[-1].kind, cohort.values["x"].iloc[0]) == ("number", value)
    assert steps(study, "bound")[0].people == 2


def test_whatever_computes_with_a_bound_takes_its_number(table, load_table):
    study = load_table(table.assign(x=["<5"] * 30 + [*range(10, 35)] + [">90"] * 5))
    bounded = study.cohorts["iid"]
    plain = replace(bounded, values=bounded.values.replace({"x": {"<5": "5", ">90": "90"}}))
    assert measurements(bounded).equals(measurements(plain))
    assert (logistic_probabilities(bounded, bounded) == logistic_probabilities(plain, plain)).all()
    described = [stand_in(replace(study, cohorts={"iid": c})).cohorts for c in (bounded, plain)]
    assert described[0]["iid"].values.equals(described[1]["iid"].values)
    levels = fit_levels(bounded)[-1]
    assert levels.name(*[levels.of(bounded.values["x"])[0]] * 2) == "5 or less"
    assert retested(bounded, bounded, 0).values["x"][:30].eq("<5").all()


def test_a_measure_that_is_mostly_under_its_limit_is_a_number(table, load_table):
    study = load_table(table.assign(x=["<5"] * 56 + [6, 9, 14, 31]))
    assert study.cohorts["iid"].fields[-1].kind == "number"


def test_a_bound_among_a_few_options_is_one_of_them(table, load_table):
    assert written(load_table, table, [0, 1, 2, "3+"]) == ["0", "1", "2", "3+"]


SURNAMES = [f"{a}{b}ov" for a in "BDFGKLMNPR" for b in ("an", "el", "ir", "on", "ul", "yt")]
BIRTHDAYS = pd.date_range("1935-03-14", periods=60, freq="171D")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("name_first", ["Ann", "Bo", "Cy"] * 20),
        ("pt_lastname", ["ng", "li", "wu"] * 20),
        ("sukunimi", SURNAMES),
        ("Geburtsdatum", (BIRTHDAYS + pd.Timedelta(60 * 365, "D")).strftime("%d.%m.%Y")),
        ("syntymä", BIRTHDAYS),
        ("Né(e) le", BIRTHDAYS.strftime("%d/%m/%y")),
        ("Familienname", SURNAMES[:4] * 15),
        ("V7", ["maría", "josé", "pilar", "paco"] * 15),
    ],
)
def test_names_and_birthdays_stay_out(name, cells, table, load_table, steps):
    assert steps(load_table(table.assign(**{name: cells})), "Identifies")[0].fields == (name,)


def test_repeated_words_that_may_be_names_are_asked_about(table, load_table, tmp_path):
    table["sukunimi"] = np.random.default_rng(0).choice(SURNAMES[:14], 60)
    with pytest.raises(UserError, match="'sukunimi' may be people's names.*`names: false`"):
        load_table(table)
    assert SURNAMES[0] not in (tmp_path / "study.yml").read_text("utf-8")
    assert "sukunimi" not in load_table(table, "    use: false").cohorts["iid"].values
    assert "sukunimi" in load_table(table, "    names: false").cohorts["iid"].values


def test_mostly_distinct_countries_and_jobs_stay_in(table, load_table):
    countries = list(Locale("de").territories.values())[40:100]
    values = load_table(table.assign(Q12=countries, Beruf=SURNAMES)).cohorts["iid"].values
    assert (values["Q12"].tolist(), values["Beruf"].tolist()) == (countries, SURNAMES)


def test_names_of_things_and_facts_of_birth_stay_in(table, load_table):
    things = dict.fromkeys(["drug_name", "dept name", "birthplace"], ["Al", "Bo", "Cy", "Di"] * 15)
    columns = things | {"birth_weight": range(3000, 4800, 30)}
    assert columns.keys() <= set(load_table(table.assign(**columns)).cohorts["iid"].values)


@pytest.mark.parametrize("name", ["wine", "breast_cancer", "iris"])
def test_a_clean_public_table_loses_nothing_and_draws_no_question(name, load_table):
    table = getattr(datasets, f"load_{name}")(as_frame=True).frame
    values = load_table(table.rename(columns={"target": "Group"})).cohorts["iid"].values
    np.testing.assert_allclose(values.astype(float), table.drop(columns="target"))
