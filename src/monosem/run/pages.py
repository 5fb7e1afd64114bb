"""The book's pages: today's prose, around the outputs of each notebook's last execution."""

import copy
from dataclasses import dataclass
from html import escape

import nbformat
from nbformat import NotebookNode

from monosem.run.staleness import code_cells, code_hash

FINDINGS = "<!-- findings -->"
WITHHELD = (
    "<p><em>This output is left out, because the data is restricted. It is in the run's "
    "<code>notebooks/</code> folder.</em></p>"
)


@dataclass(frozen=True)
class Chapter:
    """One notebook, ready to be built."""

    name: str
    title: str
    notebook: NotebookNode
    answer: str  # as HTML
    headline: bool


def box(kind: str, title: str, markup: str) -> str:
    """An admonition, on one line, so that Markdown leaves what is inside it alone."""
    heading = f'<p class="admonition-title">{title}</p>'
    inner = markup.replace("\n", " ").replace("\r", " ")
    return f'<div class="admonition {kind} tex2jax_ignore mathjax_ignore">{heading}{inner}</div>'


def banner(cohort: str, scale: str, changed: list[str], restricted: bool) -> str:
    """What made this page."""
    text = f"Cohort <b>{escape(cohort)}</b>, scale <b>{scale}</b>"
    text += f", with changes to {escape(', '.join(changed))}." if changed else "."
    if cohort == "simulated":
        text += " <b>The people are simulated:</b> nothing here is a finding about real patients."
    if scale == "smoke":
        text += " This scale only checks that the code runs."
    if restricted:
        text += " The data is restricted: this book shows no person, and hides counts under 5."
    return f'<p class="run-banner tex2jax_ignore mathjax_ignore">{text}</p>'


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
    results, answer = (cell.outputs for cell in (code_cells(executed) if executed else [])), ""
    headline = False
    for cell in code_cells(page):
        outputs: list[NotebookNode] = next(results, [])
        cell.outputs = []
        cell.execution_count = None
        for output in outputs:
            role = output.get("metadata", {}).get("text/html", {}).get("monosem")
            markup = output.data["text/html"].partition("</style>")[2] if role else WITHHELD
            if role in ("answer", "headline"):
                answer, headline = answer + markup, headline or role == "headline"
            elif role or restricted:
                cell.outputs.append(nbformat.v4.new_output("display_data", {"text/html": markup}))
            else:
                cell.outputs.append(output)
    if not (
        page.cells and page.cells[0].cell_type == "markdown" and page.cells[0].source[:2] == "# "
    ):
        page.cells.insert(0, nbformat.v4.new_markdown_cell(f"# {name}", id="title"))
    opening, warning = page.cells[0], ""
    if stale:
        fix = f"<p>This page is out of date: {escape(stale)}. Run <code>make book</code>.</p>"
        warning = box("warning", "Out of date", fix)
    title = opening.source.partition("\n")[0].removeprefix("# ")
    found = box("tip", "This run's answer", answer) if answer else ""
    opening.source = f"{under_title(opening.source, header, warning)}\n\n{found}"
    page.metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}
    }
    page.metadata["language_info"] = {"name": "python", "pygments_lexer": "python"}
    for cell in page.cells:
        cell.metadata = {"tags": cell.metadata.get("tags", [])}
    return Chapter(name, title, page, warning or answer, headline)


def findings(chapters: list[Chapter]) -> str:
    """Each chapter's answer, under a link to its evidence."""
    return "\n\n".join(
        f'<div class="finding"><a href="notebooks/{escape(c.name)}.html">{escape(c.title)}</a>'
        f"{' '.join(c.answer.splitlines())}</div>"
        for c in sorted(chapters, key=lambda c: not c.headline)
        if c.answer
    )
