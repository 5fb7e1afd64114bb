"""The code that a process runs."""

import sys
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version
from pathlib import Path

from monosem.run.files import file_hash, value_hash

PACKAGE = Path(__file__).parents[1]
IN_JOB = ContextVar("in_job", default=False)  # whether that code is a job's
COMPUTING = ("torch", "transformers", "tokenizers", "captum", "numpy", "pandas")


def loaded_modules() -> list[str]:
    """The files of the modules of monosem that have been imported."""
    return [
        Path(str(module.__file__)).relative_to(PACKAGE).as_posix()
        for name, module in list(sys.modules.items())
        # Settings count by the values that were read, not by the source of their classes.
        if name.startswith("monosem.") and not name.endswith("settings")
    ]


def source_hash() -> str:
    """The hash of all of monosem's source, as it is now."""
    return value_hash([file_hash(path) for path in sorted(PACKAGE.rglob("*.py"))])


@cache  # a process keeps the code that it imported, whatever happens to the files afterwards
def installation() -> dict[str, str]:
    """What has to be alike on two machines for a job to mean the same on both."""
    return {"monosem": source_hash()[:12], "Python": "{}.{}".format(*sys.version_info)} | {
        # What follows the plus names the build, as in 2.13.0+cpu.
        name: version(name).partition("+")[0]
        for name in COMPUTING
    }
