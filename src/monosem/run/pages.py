"""The book's pages: today's prose, around the outputs of each notebook's last execution."""

import copy
import re
from dataclasses import dataclass
from html import escape

import nbformat
from nbformat import NotebookNode

from monosem.cohorts.disclosure import HIDDEN, STEP
from monosem.report.page import Downloads
from monosem.run.manifest import IMAGE_FILES, Manifest, Receipt
from monosem.run.project import code_cells, code_hash
from monosem.settings import flatten, load_settings

ROUNDING = (
    f" Counts under {HIDDEN + 1} are hidden, the others are rounded to {STEP}, and shares such as "
    "accuracy are rounded to match."
)
WITHHELD = (
    "<p><em>This output is left out, because the data is restricted. It is in the run's "
    "<code>notebooks/</code> folder.</em></p>"
)


def changed_settings(manifest: Manifest) -> list[str]:
    """The keys whose values are not the scale's."""
    usual = flatten(load_settings(manifest.scale).model_dump(mode="json"))
    return [key for key, value in flatten(manifest.settings).items() if value != usual[key]]


def banner(manifest: Manifest, restricted: bool, receipt: Receipt | None = None) -> str:
    """A chapter that has run names only the data that it read. Other pages name the cohort."""
    changed = changed_settings(manifest)
    scale = f"<b>{manifest.scale}</b>"
    scale += f", with changes to {escape(', '.join(changed))}." if changed else "."
    of_cohort = not receipt or "cohort" in receipt.settings
    if of_cohort or (receipt and any(not file.startswith(IMAGE_FILES) for file in receipt.reads)):
        text = f"Cohort <b>{escape(manifest.cohort_name)}</b>, scale {scale}"
        if manifest.cohort == "simulated":
            text += (
                " <b>The people are simulated:</b> nothing here is a finding about real patients."
            )
        if restricted:
            text += " The data is restricted: this book shows no person."
            text += ROUNDING
    elif receipt and "image_source" in receipt.settings:
        source = "a folder of your own" if manifest.images else "the sample photographs"
        text = f"Images: <b>{source}</b>, scale {scale} This page uses no clinical record."
    else:
        text = f"Scale {scale} This page uses no clinical record."
    if manifest.withholds(receipt):
        text += " The images are restricted: this book shows none of them."
        text += ROUNDING * (ROUNDING not in text)
    if manifest.scale == "smoke":
        text += " This scale only checks that the code runs."
    return f'<p class="run-banner tex2jax_ignore mathjax_ignore">{text}</p>'


@dataclass(frozen=True)
class Chapter:
    """One notebook, ready to be built."""

    name: str
    title: str
    notebook: NotebookNode
    answer: str  # as HTML
    headline: str  # the same, for the front page alone
    files: dict[str, str]  # its tables and figures, to download


def one_line(markup: str) -> str:
    """Markup that Markdown leaves alone."""
    return " ".join(markup.splitlines())


def box(kind: str, title: str, markup: str) -> str:
    """An admonition."""
    heading = f'<p class="admonition-title">{title}</p>'
    inner = one_line(markup)
    return f'<div class="admonition {kind} tex2jax_ignore mathjax_ignore">{heading}{inner}</div>'


def out_of_date(why: str) -> str:
    """A warning that says what to do."""
    fix = "Run <code>make book</code> or <code>monosem book</code>."
    return box("warning", "Out of date", f"<p>{escape(why)} {fix}</p>")


def under_title(markdown: str, *blocks: str) -> str:
    """Markdown with blocks put in below its first line."""
    title, _, rest = markdown.partition("\n")
    return "\n\n".join([title, *filter(None, blocks), rest])


def chapter(
    name: str,
    source: NotebookNode,
    executed: NotebookNode | None,
    header: str,
    stale: str | None,
    restricted: bool,
) -> Chapter:
    """A notebook's page. Results stay beside the code that made them, however old that is."""
    same_code = executed is None or code_hash(executed) == code_hash(source)
    page = copy.deepcopy(source if same_code else executed)
    assert page is not None
    results = (cell.outputs for cell in (code_cells(executed) if executed else []))
    said, downloads, section = {"answer": "", "headline": ""}, Downloads(name), ""
    for cell in page.cells:
        if cell.cell_type != "code":
            section = [section, *re.findall("^##+ (.*)", cell.source, re.MULTILINE)][-1]
            continue
        outputs: list[NotebookNode] = next(results, [])
        cell.outputs = []
        cell.execution_count = None
        for output in outputs:
            about = output.get("metadata", {}).get("text/html", {})
            role = about.get("monosem")
            markup = output.data["text/html"].partition("</style>")[2] if role else WITHHELD
            if role in said:
                said[role] += markup
            elif role or restricted:
                shown = {"text/html": downloads.linked(markup, about.get("exhibits", ()), section)}
                cell.outputs.append(nbformat.v4.new_output("display_data", shown))
            else:
                cell.outputs.append(output)
    if not (
        page.cells and page.cells[0].cell_type == "markdown" and page.cells[0].source[:2] == "# "
    ):
        page.cells.insert(0, nbformat.v4.new_markdown_cell(f"# {name}", id="title"))
    opening, answer = page.cells[0], said["answer"]
    warning = out_of_date(f"This page is out of date: {stale}.") if stale else ""
    title = opening.source.partition("\n")[0].removeprefix("# ")
    found = box("tip", "This run's answer", answer) if answer else ""
    opening.source = f"{under_title(opening.source, header, warning)}\n\n{found}"
    page.metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}
    }
    page.metadata["language_info"] = {"name": "python", "pygments_lexer": "python"}
    for cell in page.cells:
        cell.metadata = {"tags": cell.metadata.get("tags", [])}
    headline = "" if stale else said["headline"]
    return Chapter(name, title, page, warning or answer, headline, downloads.files)


def findings(chapters: list[Chapter], stale: int) -> str:
    """The headline findings, and folded under them each chapter's answer."""
    headlines = "".join(c.headline for c in chapters)
    warning = out_of_date(f"Chapters that are out of date: {stale} of {len(chapters)}.")
    answers = "".join(
        f'<div class="finding"><a href="notebooks/{escape(c.name)}.html">{escape(c.title)}</a>'
        f"{c.answer}</div>"
        for c in chapters
        if c.answer
    )
    fold = f'<details class="answers"{"" if headlines else " open"}>'
    fold += f"<summary>Each chapter's answer</summary>{answers}</details>"
    return one_line(f'<div class="findings">{warning if stale else ""}{headlines}{fold}</div>')
