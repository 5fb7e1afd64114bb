"""`monosem explain`. It imports what it needs when it runs, so that --help is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from monosem.errors import UserError


def explain(
    run: Annotated[Path, typer.Argument(help="A finished run, such as runs/simulated-laptop.")],
    table: Annotated[
        Path | None, typer.Argument(help="A CSV, TSV or xlsx file with a row a person.")
    ] = None,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write a report a person into this new folder."),
    ] = None,
    task: Annotated[str, typer.Option(help="binary, three_class or multi_class.")] = "binary",
    method: Annotated[
        str | None,
        typer.Option(help="feo, additive or occlusion, if not the run's most faithful of them."),
    ] = None,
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
    from monosem.report.spreadsheet import to_csv
    from monosem.run.finished import FinishedRun
    from monosem.run.report_folder import report_folder

    finished = FinishedRun(run)
    if table is None:
        sys.stdout.buffer.write(to_csv(finished.example()).encode())
        return
    people = finished.read_people(table, id, decimal, date_order)
    if html:
        report_folder(html, len(people))  # refused now, and not after the work

    from monosem.report.caution import caution
    from monosem.run.explainer import Explainer

    explainer = Explainer(finished, task, method)
    print(explainer.choice.about, caution(finished.study), sep="\n", file=sys.stderr)
    explained = explainer.explain_values(people)
    if html:
        print(f"The reports start at {explained.save_reports(html)}", file=sys.stderr)
    for part in explained.csv():
        sys.stdout.buffer.write(part.encode())  # UTF-8, whatever the locale
