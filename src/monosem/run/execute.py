"""Running the notebooks: one at a time with papermill, or in JupyterLab."""

import copy
import logging
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from monosem.core.files import file_hash, write_text
from monosem.errors import BuildError, Skipped, UserError
from monosem.report.page import answer
from monosem.run.current import CHOICES, SCHEDULER, TRACE_FILE, VARIABLE
from monosem.run.manifest import Manifest, Receipt, Trace
from monosem.run.processes import tether
from monosem.run.project import (
    TEMPLATE,
    Project,
    code_cells,
    code_hash,
    read_chapter,
)
from monosem.run.start import Choices, start_run


def kernel_environment(choices: Choices, manifest: Manifest) -> dict[str, str]:
    """The variables under which notebooks run, in the build and in JupyterLab."""
    defaults = {
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "PYTHONWARNINGS": "ignore:IProgress not found",  # bars go to the terminal, not to widgets
        # glibc would hand every large tensor back to the system, and fault it in again.
        "MALLOC_MMAP_THRESHOLD_": str(2**27),
        "MALLOC_TRIM_THRESHOLD_": str(2**29),
    }
    # Never inherited: records travel to a cluster only if this very command names it.
    inherited = {k: v for k, v in os.environ.items() if k != SCHEDULER}
    cluster = {SCHEDULER: choices.scheduler} if choices.scheduler else {}
    run = {VARIABLE: str(choices.folder), CHOICES: manifest.choices()}
    return defaults | inherited | cluster | run


def executed_path(folder: Path, name: str) -> Path:
    """Where a notebook's executed copy is kept."""
    return folder / "notebooks" / f"{name}.ipynb"


def execute(source: Path, notebook: NotebookNode, manifest: Manifest, choices: Choices) -> Receipt:
    """Run a notebook in this environment's Python, keep the executed copy, and say what it did."""
    started, folder = time.monotonic(), choices.folder
    environment = kernel_environment(choices, manifest)
    environment.setdefault("HF_HUB_OFFLINE", "1")  # the build has fetched the models
    environment.setdefault("TQDM_MININTERVAL", "0.5" if sys.stderr.isatty() else "20")
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    with tether() as held:
        environment["TMPDIR"] = str(held.scratch)  # so that a killed kernel leaves no model behind

        class OwnKernel(AsyncKernelManager):
            """This interpreter, whatever kernels are registered, on sockets that only we reach."""

            def __init__(self, **options: Any) -> None:
                specs = KernelSpecManager(kernel_dirs=[])
                private = {"transport": "ipc", "ip": str(held.sockets / "kernel")}
                private["connection_file"] = str(held.scratch / "kernel.json")
                super().__init__(kernel_spec_manager=specs, **private, **options)

            def format_kernel_cmd(self, extra_arguments: list[str] | None = None) -> list[str]:
                return held.prefix + super().format_kernel_cmd(extra_arguments)

            async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
                await super().start_kernel(**options, env=environment, stdin=held.stdin)

        environment[TRACE_FILE] = str(trace := held.scratch / "trace.json")
        traced = copy.deepcopy(notebook)
        last = "__import__('monosem.run.current').run.current.save_trace()"
        traced.cells.append(nbformat.v4.new_code_cell(last))
        try:
            done = papermill.execute_notebook(
                traced,
                None,  # or a copy with its records would lie outside the run
                kernel_name="python3",
                language="python",
                kernel_manager_class=OwnKernel,
                extra_arguments=["--log-level=CRITICAL"],  # or it reports its own shutdown
                cwd=source.parent,
                progress_bar=False,
                stderr_file=sys.stderr,
            )
        except papermill.PapermillExecutionError as error:
            if error.ename != Skipped.__name__:
                raise _failure(source, error) from None
            done = _skipped(traced, error.evalue)
        except DeadKernelError:
            raise BuildError(
                f"{source.name}: the kernel died, most often for lack of memory."
            ) from None
        if not trace.exists():
            raise BuildError(f"{source.name} stopped early: one of its cells exits.")
        used = Trace.model_validate_json(trace.read_bytes())
    done.cells.pop()
    for cell in code_cells(done):  # bars and warnings went to the terminal
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    kept = executed_path(folder, source.stem)
    write_text(kept, nbformat.writes(done))
    used.writes[kept.relative_to(folder).as_posix()] = file_hash(kept)
    return Receipt(
        **used.model_dump(),
        code=code_hash(notebook),
        versions=manifest.versions,
        seconds=round(time.monotonic() - started, 1),
    )


def _skipped(notebook: NotebookNode, why: str) -> NotebookNode:
    """The notebook with no output but the reason."""
    for cell in code_cells(notebook):
        cell.outputs = []
    markup, about = answer(why)._repr_html_()
    said = nbformat.v4.new_output(
        "display_data", {"text/html": markup}, metadata={"text/html": about}
    )
    code_cells(notebook)[0].outputs = [said]
    return notebook


def _kinds(error: type[Exception]) -> list[str]:
    return [error.__name__, *(name for kind in error.__subclasses__() for name in _kinds(kind))]


def _failure(source: Path, error: papermill.PapermillExecutionError) -> Exception:
    where = f"{source.name}, cell {error.cell_index + 1}"
    if error.ename in _kinds(UserError):
        return UserError(f"{error.evalue}\n(in {where})")
    lines = "\n".join(f"    {line}" for line in error.source.splitlines())
    trace = "\n".join(error.traceback[-3:-1]) if sys.stderr.isatty() else ""
    return BuildError(f"{where} failed:\n\n{lines}\n{trace}\n{error.ename}: {error.evalue}")


def strip_outputs(model: dict[str, Any], **_: Any) -> None:
    """Jupyter's hook before a save: patients' text must not reach a tracked file."""
    if model["type"] == "notebook":
        model["content"]["metadata"].pop("widgets", None)
        for cell in model["content"]["cells"]:
            if cell["cell_type"] == "code":
                cell["outputs"], cell["execution_count"] = [], None


def open_lab(choices: Choices, arguments: Sequence[str]) -> NoReturn:
    """Become JupyterLab, with kernels that know the choices."""
    project = Project.find()
    if project.root == TEMPLATE:
        raise UserError("There are no notebooks here to edit. `monosem init` copies them out.")
    for path in project.notebooks().values():
        read_chapter(path)
    with start_run(choices) as manifest:
        environment = kernel_environment(choices, manifest)
    # This environment's kernel comes before any other that is registered under the same name.
    environment["JUPYTER_PATH"] = str(Path(sys.prefix, "share", "jupyter"))
    options = [
        "--allow-root",  # as in a container; the server still listens on loopback, behind a token
        f"--ServerApp.root_dir={project.root / 'notebooks'}",
        f"--FileContentsManager.pre_save_hook={__name__}.strip_outputs",
    ]
    os.execve(
        sys.executable, [sys.executable, "-m", "jupyterlab", *options, *arguments], environment
    )
