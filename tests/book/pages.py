"""The book's notebooks and pages, as the tests read them."""

import ast
import functools
import re
from types import SimpleNamespace

import nbformat

from helpers import study
from tests.support import ROOT


def cells(page):
    return nbformat.read(ROOT / page, 4).cells


@functools.cache
def prose(page):
    """Its Markdown on one line, with plain spaces."""
    is_notebook = page.endswith(".ipynb")
    parts = [c.source for c in cells(page) if c.cell_type == "markdown"] if is_notebook else [(ROOT / page).read_text()]
    return re.sub(r"(\s|&nbsp;)+", " ", " ".join(parts))


def states(page, *figures):
    """Holds typed numbers to the records: each figure, as computed from them, must stand in the page's prose."""
    absent = [each for each in figures if not re.search(rf"(?<![\d.]){re.escape(each)}(?!\.?\d)", prose(page))]
    assert not absent, f"{page} does not state {absent}"


def size(effect):
    """A change as prose writes it: 3.5 points, or 19 %."""
    amount = abs(100 * effect.effect)
    return f"{amount:.1f} points" if effect.unit == "points" else f"{amount:.0f} %"


@functools.cache
def part(dataset):
    """One data set of the recorded studies. It is shared, so no test may change it."""
    return study.recorded().query("dataset == @dataset")


@functools.cache
def definitions(page):
    """A notebook's imports, functions, classes and CONSTANTS, without running its experiments or drawing."""

    def is_wanted(node):
        if isinstance(node, ast.Assign):
            return all(each.id.isupper() for each in ast.walk(node.targets[0]) if isinstance(each, ast.Name))
        return isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)

    namespace = {}
    for cell in (each for each in cells(page) if each.cell_type == "code"):
        body = list(filter(is_wanted, ast.parse(cell.source).body))
        exec(compile(ast.Module(body, []), page, "exec"), namespace)
    return SimpleNamespace(**namespace)
