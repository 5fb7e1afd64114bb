"""The code that a process runs."""

import ast
import re
import site
import sys
import sysconfig
import time
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import FunctionType, ModuleType

from monosem.core.files import file_hash, value_hash

PACKAGE = Path(__file__).parents[1]
IN_JOB = ContextVar("in_job", default=False)  # whether that code is a job's
COMPUTING = ("torch", "transformers", "tokenizers", "captum", "numpy", "pandas")
LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_STARTED = time.time()
_AS_IMPORTED: dict[str, str | None] = {}


def module_hash(file: str) -> str | None:
    """The hash of a source file as it is now: monosem's own, or a reader's by its full path."""
    return _parsed((PACKAGE / file).read_bytes())[0] if (PACKAGE / file).is_file() else None


@cache
def _parsed(source: bytes) -> tuple[str, dict[str, object]]:
    """A hash that comments and layout do not change, and the plain constants."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # the notebook that imports it will say where
        return "", {}
    assigned = (node for node in tree.body if isinstance(node, ast.Assign))
    plain = {ast.unparse(node.targets[0]): node.value for node in assigned}
    constants = {
        k: v.value for k, v in plain.items() if isinstance(v, ast.Constant) and k.isupper()
    }
    return value_hash(ast.dump(tree)), dict(constants)


def _is_local(file: str) -> bool:
    return bool(re.fullmatch(r"/.*\.py", file)) and not file.startswith(LIBRARIES)


def _own_modules() -> dict[str, ModuleType]:
    """The imported modules that belong to no library, by their files."""
    found = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if name.startswith("monosem."):
            # Settings count by the values that were read, and a package only points to modules.
            if name != "monosem.settings" and not hasattr(module, "__path__"):
                found[Path(str(file)).relative_to(PACKAGE).as_posix()] = module
        elif name != "monosem" and _is_local(str(file)):
            found[str(file)] = module
    return found


def loaded_modules() -> dict[str, str | None]:
    """Those files, each with the hash that it had when it was imported, if that can be told."""
    for file in _own_modules().keys() - _AS_IMPORTED.keys():
        path = PACKAGE / file
        untouched = path.is_file() and path.stat().st_mtime <= _STARTED
        _AS_IMPORTED[file] = module_hash(file) if untouched else None
    return dict(sorted(_AS_IMPORTED.items()))


def is_patched() -> bool:
    """Whether a cell has put a function or a constant of its own into one of those modules."""
    for file, module in _own_modules().items():
        names, path = vars(module), PACKAGE / file
        constants = _parsed(path.read_bytes())[1] if path.is_file() else {}
        members = (m for c in names.values() if isinstance(c, type) for m in vars(c).values())
        functions = (f for f in (*names.values(), *members) if isinstance(f, FunctionType))
        if any(f.__module__ == "__main__" for f in functions if module.__name__ != "__main__"):
            return True
        if any(names.get(name, value) != value for name, value in constants.items()):
            return True
    return False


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
