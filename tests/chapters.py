"""The functions that a chapter defines for itself, without running its experiment."""

import ast
from functools import cache
from types import SimpleNamespace

import nbformat
from projects import ROOT


@cache
def chapter(number):
    """A notebook's imports, functions, classes and constants in capitals."""
    (path,) = ROOT.glob(f"notebooks/{number}_*.ipynb")
    cells = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    code, names = ast.parse("\n".join(cells)), {}
    code.body = list(filter(_is_definition, code.body))
    exec(compile(code, path, "exec"), names)
    return SimpleNamespace(**names)


def _is_definition(statement):
    if isinstance(statement, ast.Assign):
        return ast.unparse(statement.targets[0]).isupper()
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
