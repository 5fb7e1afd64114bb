import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st

from monosem.report.figures import figure, matrix
from monosem.report.heatmaps import coloured, heatmap
from monosem.report.page import answer, say, tabs
from monosem.report.spreadsheet import read_csv, to_csv
from monosem.report.tables import number, p_value, percent, table

MARKUP = "<script>a</script> $x_$ {{ b }} &amp;"


@pytest.mark.parametrize(
    "draw",
    [
        say,
        answer,
        lambda text: tabs({text: say(""), "other": say("")}),
        lambda text: table(pd.DataFrame({"a": [text]}), ""),
        lambda text: table(pd.DataFrame({text: [1]}), ""),
        lambda text: table(pd.DataFrame({"a": [1]}), text),
        lambda text: heatmap(coloured(text, [4, len(text)], [1, -1])),
        lambda text: figure(matrix(pd.DataFrame({text: [1.0]}), ""), ""),
    ],
)
def test_a_users_text_stays_text(draw):
    page = BeautifulSoup(draw(MARKUP).markup, "html.parser")
    assert page.script is None
    assert MARKUP in page.text


def test_a_long_cell_is_not_cut():
    assert "word " * 60 + "end" in table(pd.DataFrame({"a": ["word " * 60 + "end"]}), "").markup


def test_a_heatmap_gives_each_score_on_hover_and_joins_tokens_of_one_character():
    spans = BeautifulSoup(heatmap(coloured("ab語", [2, 3, 3], [-2, 0.5, 1])).markup, "html.parser")(
        "span"
    )
    assert [(span.text, span["title"]) for span in spans] == [("ab", "-2"), ("語", "1.5")]


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (0.5, "0.500"),
        (-12.345, "−12.3"),
        (99.96, "100"),
        (12345.0, "12,300"),
        (float("nan"), "undefined"),
    ],
)
def test_numbers_have_three_significant_figures(value, shown):
    assert number(value) == shown


def test_an_undefined_share_has_no_percent_sign():
    assert [percent(0.5), percent(float("nan"))] == ["50.0%", "undefined"]


def test_a_p_value_never_prints_as_zero():
    assert [str(p_value(p)) for p in (0.0, 2e-9)] == ["< 1e−16", "2.00e−09"]


def test_a_formula_is_exported_as_text_and_a_negative_number_as_a_number():
    frame = pd.DataFrame({"class": ["=1+1", "@x", "-2+3", "+a", "-1.5"], "value": -1.0})
    cells = [line.split(",") for line in to_csv(frame).splitlines()[1:]]
    assert [cell[0] for cell in cells] == ["'=1+1", "'@x", "'-2+3", "'+a", "-1.5"]
    assert {cell[1] for cell in cells} == {"-1.0"}


@settings(derandomize=True, deadline=None)
@given(st.one_of(st.text("='+-@1a ,\"", min_size=1), st.sampled_from(["NA", "007", "None"])))
def test_any_name_survives_a_saved_table(tmp_path_factory, name):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    path.write_text(to_csv(pd.DataFrame({"class": [name], "value": [0.1]})))
    assert read_csv(path).iloc[0].tolist() == [name, 0.1]
