"""JupyterLab on the notebooks, pointed at a run."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from monosem.errors import UserError
from monosem.run.execute import kernel_environment
from monosem.run.project import TEMPLATE, Project
from monosem.run.start import Choices, start_run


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
