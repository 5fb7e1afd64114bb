"""The command line. Commands import what they need, so that --help is quick."""

import os
import re
import sys
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monosem.errors import BuildError, UserError
from monosem.run.processes import refuse_full_disk, stop_on_signals

if TYPE_CHECKING:
    from monosem.run.start import Choices

app = typer.Typer(
    help="Explain a clinical text classifier, test the explanations, and write it up as a book.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, and so patients
)


def _home(path: Path | None) -> Path | None:
    return path and path.expanduser()  # a shell may leave the ~ in DATA=~/files alone


def _address(address: str | None) -> str | None:
    if address and not re.fullmatch(r"((tcp|tls|ucx|wss?)://)?[^\s/]+:\d{1,5}", address):
        raise UserError(f"Write the scheduler's address like tcp://HOST:8786, not {address!r}.")
    return address


Cohort = Annotated[str, typer.Option(help="simulated, nhanes, hallmarks, adni, or a study file.")]
Data = Annotated[
    Path | None,
    typer.Option(help="The folder of the NHANES, Hallmarks or ADNI files.", callback=_home),
]
Images = Annotated[
    Path | None,
    typer.Option(help="A folder of images, if not the sample photographs.", callback=_home),
]
Scale = Annotated[str, typer.Option(help="smoke, laptop or paper.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated."),
]
Out = Annotated[
    Path | None, typer.Option(help="The run folder, if not runs/COHORT-SCALE.", callback=_home)
]
Replace = Annotated[
    bool, typer.Option("--replace", help="Overwrite a run of another cohort, images or scale.")
]
Only = Annotated[str | None, typer.Option(help="This notebook and no other.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run jobs on this Dask cluster.", callback=_address),
]


def _choices(
    cohort: Cohort = "simulated",
    data: Data = None,
    scale: Scale = "laptop",
    changes: Changes = None,
    out: Out = None,
    images: Images = None,
    scheduler: Scheduler = None,
    replace: Replace = False,
) -> "Choices":
    from monosem.run.start import Choices

    return Choices(cohort, data, scale, changes or (), out, images, scheduler, replace)


def _with_choices(command: Any) -> Any:
    """Typer reads a command's signature. In it, the options above replace a final `**choices`."""
    *own, _ = signature(command).parameters.values()
    options = [*signature(_choices).parameters.values(), *own]
    command.__signature__ = Signature([p.replace(kind=p.KEYWORD_ONLY) for p in options])
    return command


@app.command()
@_with_choices
def book(only: Only = None, **choices: Any) -> None:
    """Run the notebooks that are out of date, build the book, and print its path."""
    stop_on_signals()
    from monosem.run.build import build_book

    print(build_book(_choices(**choices), only))


@app.command()
@_with_choices
def fetch(only: Only = None, **choices: Any) -> None:
    """Download all that `book` needs with the same choices, for a machine with no network."""
    from monosem.run.fetch import fetch
    from monosem.run.project import Project, read_chapter

    project = Project.find()
    paths = [project.notebooks()[project.notebook(only)]] if only else project.notebooks().values()
    fetch(_choices(**choices), map(read_chapter, paths))
    print("Everything is here: with these choices, the book needs no network.", file=sys.stderr)


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where they go.", callback=_home)] = Path(),
) -> None:
    """Copy out notebooks/ and book/, to edit them. Files that are there are kept."""
    from monosem.run.project import Project

    written = Project.original().copy_to(folder)
    new = sum(written.values())
    print(
        f"Wrote {new} files and kept {len(written) - new} in {folder.resolve()}. "
        "There, `monosem book` builds them and `monosem lab` opens them.",
        file=sys.stderr,
    )


@app.command(context_settings={"allow_extra_args": True})
@_with_choices
def lab(context: typer.Context, **choices: Any) -> None:
    """Open the notebooks in JupyterLab, pointed at a run. Options after -- are JupyterLab's."""
    from monosem.run.execute import open_lab

    open_lab(_choices(**choices), context.args)


@app.command()
def prepare(
    cohort: Cohort = "simulated",
    data: Data = None,
    scale: Scale = "laptop",
    changes: Changes = None,
) -> None:
    """Print everybody's record as CSV: id,split,label,text."""
    import pandas as pd

    from monosem.cohorts.load import load_study, source_files
    from monosem.cohorts.study import summary
    from monosem.report.spreadsheet import to_csv
    from monosem.run.records import people_frame
    from monosem.settings import load_settings

    settings = load_settings(scale, changes or ())
    study = load_study(cohort, data, settings.records, settings.seed)
    frames = {split: people_frame(people) for split, people in study.cohorts.items()}
    people = pd.concat(f.assign(split=f.part if s == "iid" else s) for s, f in frames.items())
    _print(to_csv(people.reset_index()[["id", "split", "label", "text"]]))
    if Path(cohort).suffix:  # a study file, which may have found a copy of its table
        print("Read", *source_files(cohort, data)[1:], file=sys.stderr)
    print(summary(study), file=sys.stderr)


@app.command()
def new(
    table: Annotated[Path, typer.Argument(help="CSV, TSV, xlsx, SPSS, Stata, SAS or Parquet.")],
    label: Annotated[str, typer.Option(help="The column to predict.")],
    id: Annotated[str | None, typer.Option(help="The column that names each person.")] = None,
    sheet: Annotated[str, typer.Option(help="The worksheet, if several could be the table.")] = "",
) -> None:
    """Print a study file for a table of your own, and say what it does with the table."""
    from monosem.cohorts.study import summary
    from monosem.cohorts.tables.draft import draft_study
    from monosem.cohorts.tables.load import load_own
    from monosem.cohorts.tables.study_file import read_study_file

    draft = draft_study(table, label, id, sheet)
    _print(draft)
    try:
        print(summary(load_own(read_study_file(Path("The draft"), draft), 0)), file=sys.stderr)
    except UserError as error:
        raise UserError(f"The draft was printed, but cannot be used yet. {error}") from None


@app.command()
def explain(
    run: Annotated[Path, typer.Argument(help="A finished run, such as runs/simulated-laptop.")],
    table: Annotated[Path | None, typer.Argument(help="A table with a row a person.")] = None,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write a report a person into this new folder."),
    ] = None,
    task: Annotated[str, typer.Option(help="binary, three_class or multi_class.")] = "binary",
    method: Annotated[
        str | None,
        typer.Option(help="feo, additive or occlusion. For a run on notes, feo or presence."),
    ] = None,
    unit: Annotated[str, typer.Option(help="word or sentence, for a run on notes.")] = "word",
    id: Annotated[str | None, typer.Option(help="The column that names each person.")] = None,
    decimal: Annotated[str | None, typer.Option(help="point or comma, for 1.234.")] = None,
    date_order: Annotated[
        str | None, typer.Option(help="day_first or month_first, for 01/02/2024.")
    ] = None,
    example: Annotated[
        bool, typer.Option("--example", help="Print a table of made-up people to start from.")
    ] = False,
) -> None:
    """Print new people's predictions as CSV: id,prediction,probability,field,value,attribution."""
    if example == (table is not None):
        raise UserError("Give either a table of people, or --example to print one.")
    from monosem.predict.finished import FinishedRun
    from monosem.predict.reports import report_folder
    from monosem.report.spreadsheet import to_csv

    finished = FinishedRun(run)
    if table is None:
        _print(to_csv(finished.example()))
        return
    people = finished.read_people(table, id, decimal, date_order)
    if html:
        report_folder(html, len(people))  # refused now, and not after the work

    from monosem.predict.explainer import Explainer
    from monosem.predict.reports import caution

    explainer = Explainer(finished, task, method, unit)
    print(explainer.choice.about, caution(finished.study), sep="\n", file=sys.stderr)
    explained = explainer.explain_values(people)
    if html:
        print(f"The reports start at {explained.save_reports(html)}", file=sys.stderr)
    for part in explained.csv():
        _print(part)


@app.command()
def explain_text(
    model: Annotated[str, typer.Argument(help="A Hugging Face classifier's name or folder.")],
    table: Annotated[Path, typer.Argument(help="A table with a row a text.", callback=_home)],
    text: Annotated[str, typer.Option(metavar="COLUMN", help="The column of texts.")],
    id: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that names each text.")
    ] = None,
    sheet: Annotated[str, typer.Option(help="The worksheet, if several could be the table.")] = "",
    unit: Annotated[str, typer.Option(help="word or sentence.")] = "word",
    method: Annotated[
        str,
        typer.Option(
            help="presence, plain_presence, integrated_gradients, occlusion, regression or feo."
        ),
    ] = "presence",
    target: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="Explain this class, and not each prediction."),
    ] = None,
    faithfulness: Annotated[
        bool, typer.Option("--faithfulness", help="Measure it for each text, in 49 more passes.")
    ] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the highlighted texts to this page.")
    ] = None,
    passes: Annotated[
        int | None, typer.Option(help="The budget of integrated_gradients, regression or feo.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Fixes the random deletions.")] = 0,
) -> None:
    """Print each word's score as CSV: id,prediction,probability,start,end,text,attribution."""
    from monosem.predict.highlights import check_page, page_file
    from monosem.predict.reports import caution
    from monosem.predict.text_table import read_texts

    texts = read_texts(table, text, id, sheet)
    if html:  # refused now, and not after the work
        page_file(html).parent.mkdir(parents=True, exist_ok=True)
        check_page(len(texts))

    from monosem.predict.texts import TextExplainer

    explainer = TextExplainer(model, unit, method, passes=passes, seed=seed)
    explained = explainer.explain(texts, target, faithfulness)
    print(caution(), file=sys.stderr)
    if html:
        print(f"The highlighted texts are in {explained.save_html(html)}", file=sys.stderr)
    for part in explained.csv():
        _print(part)


def _print(text: str) -> None:
    sys.stdout.buffer.write(text.encode())  # UTF-8, whatever the locale


def _without_make(message: str) -> str:
    """Messages name make's choices. This says what they are called here."""
    commands = re.findall(r"`make (book|fetch|lab)\b", message)
    choices = re.findall(r"\b(COHORT|DATA|IMAGES|ONLY|OUT|REPLACE|SCALE|SCHEDULER|SET)\b", message)
    names = {f"`make {name}` is `monosem {name}`": None for name in commands}
    names |= {f"{name} is --{name.lower()}": None for name in choices}
    return f" (Without make, {', '.join(names)}.)" if names else ""


def main() -> None:
    """A user's mistake exits with 2 and a failed build with 1, and neither with a traceback."""
    # jsonschema, under nbformat, would spend a second compiling this optional grammar for IRIs.
    sys.modules["rfc3987_syntax"] = None  # type: ignore[assignment]
    try:
        try:
            app()
        except (OSError, BuildError) as error:
            refuse_full_disk(str(error))
            raise
    except (UserError, OSError, BuildError) as error:
        plain = isinstance(error, UserError) and "MAKELEVEL" not in os.environ
        print(f"monosem: {error}{_without_make(str(error)) if plain else ''}", file=sys.stderr)
        sys.exit(1 if isinstance(error, BuildError) else 2)
