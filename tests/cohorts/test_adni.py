"""Each test adds one quirk, for the person with RID 900, to a plain hand-written download."""

import csv

import pandas as pd
import pytest

from monosem.cohorts.load import load_study, source_files
from monosem.errors import UserError
from monosem.settings import RecordSettings

FAQ = ["FINAN", "FORM", "SHOP", "GAME", "BEVG", "MEAL", "EVENT", "TV", "REM", "TRAVL"]
PLAIN = {
    "DXSUM": {"DIAGNOSIS": 1, "DXDEP": 0, "EXAMDATE": "2018-03-01"},
    "PTDEMOG": {"VISCODE": "sc", "PTGENDER": 1, "PTDOB": "04/1950", "PTDOBYY": 1950}
    | {"PTRACCAT": 5, "PTHOME": 1, "PTMARRY": 1, "PTNOTRT": 1},
    "NEUROBAT": {"AVTOT1": 5, "AVERR1": 0, "AVERR2": 0},
    "FAQ": {f"FAQ{item}": 0 for item in FAQ} | {"FAQTOTAL": 0},
    "VITALS": {"VSWEIGHT": 70, "VSWTUNIT": 2, "VSTEMP": 36.6, "VSTMPUNT": 2},
    "ADAS": {"TOTSCORE": 9},
}


@pytest.fixture
def download(tmp_path):
    def write(**quirks):
        for name, plain in PLAIN.items():
            row = {"PHASE": "ADNI3", "VISCODE": "bl", "VISDATE": "2018-03-01"} | plain
            rows = [row | {"RID": rid} for rid in range(1, 28)]
            if name == "DXSUM":
                rows = [row | {"DIAGNOSIS": 1 + row["RID"] % 3} for row in rows]
            rows += [row | {"RID": 900} | quirk for quirk in quirks.get(name, [{}])]
            pd.DataFrame(rows).to_csv(tmp_path / f"{name}.csv", index=False)
        return tmp_path

    return write


def load(folder, wording="compact", **settings):
    return load_study("adni", folder, RecordSettings(wording=wording, **settings), 0)


def person(folder, **settings):
    cohort = load(folder, **settings).cohorts["iid"]
    return {"label": cohort.labels["900"], **cohort.values.loc["900"]}


def test_without_brainlat_the_study_is_restricted_and_says_what_is_left_out(download):
    study = load(download())
    assert study.restricted and list(study.cohorts) == ["iid"]
    assert "BrainLat" in study.left_out[0]


def test_tables_are_found_under_prefixes_dates_and_old_names(download):
    folder = download()
    expected = person(folder)
    (folder / "deep").mkdir()
    for old, new in {
        "DXSUM": "deep/DXSUM_PDXCONV_ADNIALL",
        "VITALS": "All_Subjects_VITALS_05Mar2024",
        "FAQ": "ADNI_FAQ",
    }.items():
        text = (folder / f"{old}.csv").read_text().replace("PHASE", "Phase")
        (folder / f"{old}.csv").rename(folder / f"{new}.csv").write_text(text)
    (folder / "AV45VITALS.csv").write_text("RID,VISCODE\n1,bl\n")
    assert person(folder) == expected
    assert len(source_files("adni", folder)) == len(PLAIN)


def test_two_downloads_of_one_table_are_refused_by_name(download):
    folder = download()
    (folder / "FAQ_05Mar2024.csv").touch()
    with pytest.raises(UserError, match="FAQ.csv and .*FAQ_05Mar2024.csv"):
        source_files("adni", folder)


@pytest.mark.parametrize(
    ("code", "code2"),
    [("bl", ""), ("v03", "f"), ("4_bl", "uns1"), ("v02", "bl"), ("m0", ""), ("bl", "m0")],
)
def test_each_phases_baseline_is_preferred_to_screening(download, code, code2):
    rows = [{"VISCODE": "sc", "AVTOT1": 1}, {"VISCODE": code, "VISCODE2": code2, "AVTOT1": 9}]
    assert person(download(NEUROBAT=rows))["AVTOT1"] == "9"


@pytest.mark.parametrize(
    ("code", "code2"), [("init", ""), ("v06", ""), ("4_init", "bl"), ("bl", "m48"), ("bl", "m06")]
)
def test_a_person_diagnosed_only_at_rollover_is_dropped(download, steps, code, code2):
    study = load(download(DXSUM=[{"VISCODE": code, "VISCODE2": code2}]))
    assert "900" not in study.cohorts["iid"].labels
    assert steps(study, "No diagnosis at a baseline")[0].people == 1


def test_the_screening_diagnosis_stands_in_only_where_the_baseline_has_none(download, steps):
    screening = {"VISCODE": "sc", "DIAGNOSIS": 2}
    assert person(download(DXSUM=[screening, {"DIAGNOSIS": 3}]))["label"] == "Dementia"
    assert person(download(DXSUM=[screening, {"DIAGNOSIS": -4}]))["label"] == "MCI"
    assert person(download(DXSUM=[screening]))["label"] == "MCI"
    assert steps(load(download(DXSUM=[screening])), "one at screening")[0].people == 1


def test_a_person_who_never_came_to_a_baseline_is_dropped(download):
    study = load(download(**dict.fromkeys(PLAIN, [{"VISCODE": "sc"}])))
    assert "900" not in study.cohorts["iid"].labels


def test_an_outdated_dictionary_changes_no_diagnosis(download):
    folder = download(DXSUM=[{"DIAGNOSIS": 3}])
    (folder / "DATADIC.csv").write_text(
        "PHASE,TBLNAME,FLDNAME,TEXT,CODE\nADNI3,DXSUM,DIAGNOSIS,Group,2=Early MCI; 3=Late MCI\n"
    )
    assert person(folder)["label"] == "Dementia"


def test_the_remote_studys_tables_are_no_second_download(download):
    folder = download()
    for name in ("RMT_PTDEMOG", "All_Subjects_RMT_FAQ_05Mar2024", "REMOTE_DATADIC"):
        (folder / f"{name}.csv").touch()
    assert {path.stem for path in source_files("adni", folder)} == set(PLAIN)


def test_doubled_quotes_and_gzip_change_nothing(download):
    folder = download()
    expected = person(folder)
    quoted = pd.read_csv(folder / "DXSUM.csv").to_csv(index=False, quoting=csv.QUOTE_ALL)
    (folder / "DXSUM.csv").write_text(quoted.replace('"', '""'))
    numbered = pd.read_csv(folder / "VITALS.csv").to_csv(quoting=csv.QUOTE_ALL)
    (folder / "VITALS.csv").write_text(numbered.replace('"', '""'))
    lines = pd.read_csv(folder / "ADAS.csv").to_csv(index=False, quoting=csv.QUOTE_ALL).splitlines()
    pd.Series(lines).to_csv(folder / "ADAS.csv", index=False, header=False)
    pd.read_csv(folder / "FAQ.csv").to_csv(folder / "FAQ.csv.gz", index=False)
    (folder / "FAQ.csv").unlink()
    assert person(folder) == expected


def test_a_person_who_rolls_over_is_described_at_the_first_baseline(download):
    first = {"PHASE": "ADNI1", "EXAMDATE": "2006-01-01", "VISDATE": "2006-01-01"}
    found = person(
        download(
            DXSUM=[{"DIAGNOSIS": 3}, first | {"DIAGNOSIS": 2}],
            PTDEMOG=[{"PTMARRY": 2}, first],
            NEUROBAT=[{"VISCODE": "sc"}, first | {"AVTOT1": -4}],
        )
    )
    assert (found["label"], found["PTMARRY"], found["AVTOT1"]) == ("MCI", "married", "unknown")


@pytest.mark.parametrize("code", ["sc", "v01", "4_sc"])
def test_a_weight_from_screening_keeps_its_own_unit(download, code):
    rows = [{"VSWEIGHT": -4, "VSWTUNIT": 2}, {"VISCODE": code, "VSWEIGHT": 176, "VSWTUNIT": 1}]
    assert person(download(VITALS=rows))["VSWEIGHT"] == "80"


@pytest.mark.parametrize(
    ("column", "codes", "label"),
    [
        ("DXCURREN", [3], "Dementia"),
        ("DXCHANGE", [1, 7, 9], "CN"),
        ("DXCHANGE", [2, 4, 8], "MCI"),
        ("DXCHANGE", [3, 5, 6], "Dementia"),
    ],
)
def test_older_diagnosis_columns_give_the_class_and_no_field(download, column, codes, label):
    for code in codes:
        found = person(download(DXSUM=[{"DIAGNOSIS": -4, column: code, "DXNORM": 1}]))
        assert found["label"] == label
        assert [name for name in found if name.startswith("DX")] == ["DXDEP"]


@pytest.mark.parametrize(
    ("table", "quirk", "name", "value"),
    [
        *[("NEUROBAT", {"AVTOT1": x}, "AVTOT1", "unknown") for x in (-1, "-4.0", "NA", "", "x")],
        ("VITALS", {"VSTEMP": 98.6, "VSTMPUNT": 1}, "VSTEMP", "37"),
        ("VITALS", {"VSWTUNIT": -1}, "VSWEIGHT", "unknown"),
        ("PTDEMOG", {"PTDOBYY": "1941-01-01"}, "PTDOBYY", "1941"),
        ("PTDEMOG", {"PTGENDER": "2.0"}, "PTGENDER", "female"),
        ("PTDEMOG", {}, "PTNOTRT", "yes"),
        ("PTDEMOG", {}, "PTDOB", "04/1950"),
        *[("PTDEMOG", {"PTRACCAT": f"4{x}5"}, "PTRACCAT", "black and white") for x in "|:;"],
        ("PTDEMOG", {"PTMARRY": 6}, "PTMARRY", "partnered"),
        ("PTDEMOG", {"PTHOME": 42}, "PTHOME", "code 42"),
        (
            "FAQ",
            {f"FAQ{item}": code for code, item in enumerate(FAQ[:6])} | {"FAQTOTAL": -1},
            "FAQTOTAL",
            "7",
        ),
    ],
)
def test_a_cell_is_written_as_it_is_meant(download, table, quirk, name, value):
    assert person(download(**{table: [quirk]}))[name] == value


@pytest.mark.parametrize(("missing", "stays"), [(5, True), (6, False)])
def test_a_field_needs_four_values_in_five_once_missing_codes_are_applied(download, missing, stays):
    folder = download()
    rows = pd.read_csv(folder / "DXSUM.csv")
    rows.loc[: missing - 1, "DXDEP"] = -4
    rows.to_csv(folder / "DXSUM.csv", index=False)
    assert ("DXDEP" in person(folder)) == stays


def test_a_person_absent_from_a_table_is_dropped_with_a_step(download, steps):
    assert steps(load(download(ADAS=[])), "visit in ADAS")[0].people == 1


def test_the_dictionary_wins_phase_by_phase_and_words_the_full_record(download):
    folder = download(PTDEMOG=[{"PHASE": "ADNI4"}])
    (folder / "DATADIC.csv").write_text(
        "PHASE,TBLNAME,FLDNAME,TEXT,CODE\n"
        "ADNI4,PTDEMOG,PTHOME,4. Dwelling,1=Boat; or barge; 2=Tent\n"
        "ADNI3,PTDEMOG,PTHOME,Old words,1=Cabin\n"
        "ADNI4,OTHER,PTHOME,Wrong table,1=Wrong\n"
        "ADNI3,NEUROBAT,AVERR1,Total Intrusions,0..15\n"
        "ADNI3,NEUROBAT,AVERR2,Total Intrusions,-4\n"
    )
    cohort = load(folder, "full").cohorts["iid"]
    assert list(cohort.values["PTHOME"][["1", "900"]]) == ["cabin", "boat; or barge"]
    wordings = {field.name: field.wording for field in cohort.fields}
    assert wordings["PTHOME"] == "Dwelling:"
    assert wordings["AVERR2"] == "Total Intrusions (second intrusion):"


def test_stages_come_from_adnimerge(download):
    folder = download()
    with pytest.raises(UserError, match="needs an ADNIMERGE"):
        load(folder, adni_classes="stages")
    rows = [f"{rid},{('SMC', 'EMCI', 'LMCI')[rid % 3]}" for rid in range(1, 28)]
    (folder / "ADNIMERGE.csv").write_text("\n".join(["RID,DX_bl", *rows, "900,AD"]))
    labels = load(folder, adni_classes="stages").cohorts["iid"].labels
    assert labels.value_counts().to_dict() == {"CN": 9, "EMCI": 9, "LMCI": 9}


def test_brainlat_is_read_with_its_quirks(download):
    folder = download()
    names = ["CN", "HC", "AD", "AD", "FTD", "bvFTD", "PD", "MS"] * 3
    rows = [f"s{number},{name},0,70" for number, name in enumerate(names)]
    rows += ["s0,CN,0,70", "s1,HC,0,71", "s2,CN,0,70"]
    text = "\n".join(["MRI_ID,diagnosis,sex,Age", *rows])
    (folder / "BrainLat_Demographic_MRI.csv").write_text(text, encoding="utf-8-sig")
    with pytest.raises(UserError, match="no file for BrainLat_Cognition_MRI"):
        load(folder)
    rows = [f"s{number};{'' if number == 4 else '25;19,5'}" for number in range(len(names))]
    text = "\n".join(["MRI_ID;moca_total;ifs_total_score", *rows])
    (folder / "BrainLat_Cognition_MRI.csv").write_text(text)
    study = load(folder)
    cohort = study.cohorts["ood"]
    assert cohort.labels.value_counts().to_dict() == {"CN": 6, "FTD": 5, "AD": 5}
    assert cohort.records()[0].text == "sex female; age 70; moca total 25; ifs total score 19.5;"
    assert cohort.values["age"]["s1"] == "unknown"
    assert study.tasks["binary"].classes["ood"] == {"CN": ("CN",), "Impaired": ("FTD", "AD")}
    assert not study.left_out
