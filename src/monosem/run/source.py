"""The code that a process runs."""

import ast
import sys
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version
from pathlib import Path

from monosem.core.files import file_hash, value_hash

PACKAGE = Path(__file__).parents[1]
IN_JOB = ContextVar("in_job", default=False)  # whether that code is a job's
COMPUTING = ("torch", "transformers", "tokenizers", "captum", "numpy", "pandas")
_AS_IMPORTED: dict[str, str | None] = {}


def module_hash(file: str) -> str | None:
    """The hash of one of monosem's source files, as it is now."""
    return _code_hash((PACKAGE / file).read_bytes()) if (PACKAGE / file).is_file() else None


@cache
def _code_hash(source: bytes) -> str:
    """Comments and layout change no result."""
    try:
        return value_hash(ast.dump(ast.parse(source)))
    except SyntaxError:  # the notebook that imports it will say where
        return ""


def loaded_modules() -> dict[str, str | None]:
    """The modules of monosem that have been imported, each with the hash that it had then."""
    for name, module in list(sys.modules.items()):
        # Settings count by the values that were read, and a package only points to its modules.
        if name.startswith("monosem.") and name != "monosem.settings":
            file = Path(str(module.__file__)).relative_to(PACKAGE).as_posix()
            if file not in _AS_IMPORTED and not file.endswith("__init__.py"):
                _AS_IMPORTED[file] = module_hash(file)
    return dict(_AS_IMPORTED)


@cache  # a process keeps the code that it imported, whatever happens to the files afterwards
def installation() -> dict[str, str]:
    """What has to be alike on two machines for a job to mean the same on both."""
    source = value_hash([file_hash(path) for path in sorted(PACKAGE.rglob("*.py"))])
    return {"monosem": source[:12], "Python": "{}.{}".format(*sys.version_info)} | {
        # What follows the plus names the build, as in 2.13.0+cpu.
        name: version(name).partition("+")[0]
        for name in COMPUTING
    }


def computes(file: str) -> bool:
    """False for a module that only draws, so that an edit to it retrains nothing."""
    return not (file.startswith("report/") or file.endswith("views.py"))
