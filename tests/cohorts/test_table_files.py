import pandas as pd
import pytest

from monosem.cohorts.load import load_study
from monosem.cohorts.study import LIMITS
from monosem.cohorts.tables.draft import draft_study
from monosem.errors import UserError
from monosem.settings import RecordSettings


def prepared(text, folder):
    (folder / "other.yml").write_text(text, encoding="utf-8")
    cohort = load_study(str(folder / "other.yml"), None, RecordSettings(), 0).cohorts["iid"]
    return list(zip(cohort.labels.items(), cohort.parts, cohort.records(), strict=True))


def csv(table, **options):
    return table.to_csv(index=False, **options)


def untidy(table):
    labels = table["Group"].mask(table.index < 6, " " + table["Group"].str.upper() + " ")
    return table.assign(Group=labels).rename(columns=lambda name: f" {name.upper()} ")


VARIANTS = {
    "byte-order mark": lambda table: csv(table).encode("utf-8-sig"),
    "CRLF": lambda table: csv(table, lineterminator="\r\n").encode(),
    "Windows-1252": lambda table: csv(table).encode("cp1252"),
    "UTF-16": lambda table: csv(table, sep="\t").encode("utf-16"),
    "decimal commas": lambda table: csv(table, sep=";", decimal=",").encode(),
    "title": lambda table: f"Memory clinic, 2020\nGroup,all\n\n{csv(table)}".encode(),
    "empty rows": lambda table: csv(table).replace("\nP01", "\n\n,,,,,,\nP01").encode(),
    "case and spaces": lambda table: csv(untidy(table)).encode(),
    "row order": lambda table: csv(table[::-1]).encode(),
    "day first": lambda table: csv(
        table.assign(Seen=pd.to_datetime(table["Seen"])), date_format="%d/%m/%Y"
    ).encode(),
    "xlsx": None,
}


@pytest.mark.parametrize("name", VARIANTS)
def test_the_way_a_table_is_saved_changes_nothing(name, table, tmp_path):
    clean, variant = tmp_path / "clean.csv", tmp_path / ("v.xlsx" if name == "xlsx" else "v.csv")
    table.to_csv(clean, index=False)
    if name == "xlsx":
        table.assign(Seen=pd.to_datetime(table["Seen"])).to_excel(variant, index=False, startrow=2)
    else:
        variant.write_bytes(VARIANTS[name](table))
    draft = draft_study(clean, "Group", None)
    expected = prepared(draft, tmp_path)
    assert f"creatinine {table['creatinine'][0]}; town {table['Town'][0]};" in expected[0][2].text
    assert prepared(draft.replace("clean.csv", variant.name), tmp_path) == expected
    assert prepared(draft_study(variant, "Group", None), tmp_path) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"id,Group\n", "no rows"),
        (b"id,Grp\n1,a\n", "no column 'Group'.*'id', 'Grp'"),
        (b"id,x,Group\n1,2,a\n2,3,b\n3,4,5,b\n", "line 4: the row has 4 cells"),
        (b'id,x,Group\n1,2,a\n2,"3,b\n3,4,b\n', "line 3: a cell is badly quoted"),
        (b"id,group,Group\n1,2,a\n", "more than one column 'Group'.*'Group \\(2\\)'"),
        (b"id,Group\n1,a\x00\n", "not plain text"),
        (b"id,x,Group\n1,2,a\n2,3,a\n", "fewer than two classes"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(content, message, tmp_path):
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        draft_study(tmp_path / "table.csv", "Group", None)


def test_two_sheets_that_could_be_the_table_need_a_choice(table, tmp_path):
    table.to_csv(tmp_path / "t.csv", index=False)
    draft = draft_study(tmp_path / "t.csv", "Group", None).replace("t.csv", "t.xlsx")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        table.to_excel(book, sheet_name="old", index=False)
        table[:30].to_excel(book, sheet_name="new", index=False)
    with pytest.raises(UserError, match="several sheets"):
        prepared(draft, tmp_path)
    assert len(prepared(draft + "sheet: new", tmp_path)) == 30


def test_an_old_encoding_of_another_script_can_be_named(table, tmp_path):
    table = table.assign(Town="Омск", Group=["да", "нет"] * 30)
    table.to_csv(tmp_path / "t.csv", index=False)
    draft = draft_study(tmp_path / "t.csv", "Group", None)
    table.to_csv(tmp_path / "t.csv", index=False, encoding="cp1251")
    assert "town Омск;" in prepared(draft + "encoding: cp1251", tmp_path)[0][2].text


@pytest.mark.parametrize(
    ("unit", "limit"), [("rows", 50), ("fields", 4), ("classes", 2), ("characters", 40)]
)
def test_input_past_a_limit_is_refused(unit, limit, table, load_table, monkeypatch):
    monkeypatch.setitem(LIMITS, unit, limit)
    with pytest.raises(UserError, match=f"limit (is|of) {limit}"):
        load_table(table)
