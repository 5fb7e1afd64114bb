"""Tables and figures as files, against pandas, an XML parser and pdfLaTeX."""

import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup

from monosem.images.views import Gallery, Tile
from monosem.report import latex
from monosem.report.figures import figure, matrix
from monosem.report.heatmaps import Heatmaps, coloured
from monosem.report.page import Downloads, tabs
from monosem.report.tables import interval, numbers, table, undefined

TEXT = r"[a] </td> \input{x} $y_1^2$ 5% #1 & ~ -- é ≥ α"
SVG = "{http://www.w3.org/2000/svg}"


def saved(output, section="A section"):
    downloads = Downloads("10_a")
    page = BeautifulSoup(downloads.linked(output.block, output.exhibits(), section), "html.parser")
    assert [f"../{path}" for path in downloads.files] == [a["href"] for a in page("a")]
    return {path.removeprefix("downloads/10_a/"): text for path, text in downloads.files.items()}


def read(output):
    return pd.read_csv(io.BytesIO(saved(output)["table_a-section.csv"].encode()))


def test_a_csv_holds_the_pages_numbers_as_numbers_and_no_further_digit():
    frame = pd.DataFrame({"name": [TEXT, "b"], "value": [-7319456.5, 1.23456e-9]})
    frame["gain [95% CI]"] = [interval(-0.5, -1204, 0.25), interval(1, 0, 2) + undefined(3)]
    frame["score"] = [numbers("{} ± {} ({})", mean=0.1, SD=0.2, median=0.3), "hidden"]
    assert read(table(frame, "")).fillna(0).to_dict("list") == {
        "name": [TEXT, "b"],
        "value": [-7320000, 1.23e-9],
        "gain": [-0.5, 1],
        "gain low": [-1200, 0],
        "gain high": [0.25, 2],
        "gain undefined": [0, 3],
        "score mean": ["0.100", "hidden"],
        "score SD": ["0.200", "hidden"],
        "score median": ["0.300", "hidden"],
    }


def test_a_header_of_two_rows_names_every_column_and_no_cell_is_a_formula():
    columns = pd.MultiIndex.from_product([["=1+1", "b"], ["x", "y"]])
    found = read(table(pd.DataFrame([["@c", 2, "< 5", 4]], columns=columns), ""))
    assert list(found) == ["'=1+1, x", "'=1+1, y", "b, x", "b, y"]
    assert found.iloc[0].tolist() == ["'@c", 2, "< 5", 4]


def test_files_are_named_for_section_and_tab_but_never_for_a_name_from_the_data():
    one = table(pd.DataFrame({"a": [1]}), "A caption.")
    files = saved(tabs({"Binary": tabs({"Gini": one, "../Smith": one}), "SAE": one}) + one + one)
    places = ["_binary_gini", "_binary_tab-2", "_sae", "", "_2"]
    assert list(files)[::2] == [f"table_a-section{place}.csv" for place in places]
    assert r"\caption{Binary. ../Smith. A caption.}" in files["table_a-section_binary_tab-2.tex"]


def test_a_table_that_the_page_withholds_has_no_file():
    assert saved(table(pd.DataFrame(), "A caption.")) == {}


def test_a_chart_and_a_gallery_are_svg_documents_with_their_words():
    chart = figure(matrix(pd.DataFrame({"a": [1.0]}, [TEXT]), ""), TEXT)
    pictures = Gallery({TEXT: [Tile(torch.rand(3, 8, 8), "<cat>")] * 2}, ["Ann & Bo"]).shown(TEXT)
    chart, pictures = (
        ElementTree.fromstring(text.encode()) for text in saved(chart + pictures).values()
    )
    assert TEXT in [text.text for text in chart.iter(f"{SVG}text")]
    words = [text.text for text in pictures.iter(f"{SVG}text")]
    assert words == [TEXT, "<cat>", "<cat>", "Photographs, resized and marked: Ann & Bo."]
    assert len(list(pictures.iter(f"{SVG}image"))) == 2


def test_a_chart_takes_along_the_legend_that_the_page_gives_as_text():
    chart = figure(matrix(pd.DataFrame({"a": [1.0]}), ""), "", {TEXT: "#123456"})
    (file,) = saved(chart).values()
    drawn = ElementTree.fromstring(file.encode())
    assert (drawn.find(f"{SVG}circle").get("fill"), drawn.find(f"{SVG}text").text) == (
        "#123456",
        TEXT,
    )
    assert drawn.find(f"{SVG}svg").get("width") == drawn.get("viewBox").split()[2]


def test_latex_keeps_no_command_of_a_users_text():
    assert latex.escape(r"\x{a}%_") == r"\textbackslash{}x\{a\}\%\_"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdfLaTeX is not on PATH")
def test_short_and_long_tables_and_a_heatmap_compile_and_fit_the_page(tmp_path):
    short, long = (table(pd.DataFrame({TEXT: [TEXT] * n, "b": -1.5}), TEXT) for n in (2, 90))
    maps = Heatmaps({("feo", "sae"): coloured(TEXT, [9, len(TEXT)], [1, -1])}, None)
    files = saved(short + long + maps.shown(""))
    parts = [text for name, text in files.items() if name.endswith(".tex")]
    packages = "".join(re.match("% (.*)", text)[1] for text in parts)
    document = rf"\documentclass{{article}}{packages}\begin{{document}}{''.join(parts)}"
    (tmp_path / "a.tex").write_text(rf"{document}\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "a.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert (len(parts), done.returncode) == (3, 0), done.stdout
    assert not re.search("Overfull|too large", done.stdout)
