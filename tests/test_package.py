import ast
import doctest
import importlib

import pytest

from tests.support import ROOT

LAYERS = "common theory data augment models training measure study analysis plots audit book".split()  # noqa: SIM905


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_from_those_above_it(layer):
    imported = set()
    for path in (ROOT / "helpers" / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("helpers"):
                imported |= {f"{node.module}.{name.name}".split(".")[1] for name in node.names}
    assert imported and not imported & set(LAYERS[LAYERS.index(layer) + 1 :])


@pytest.mark.parametrize(
    "layer", ["theory", "data", "augment", "measure", "study", "analysis", "plots", "export", "audit"]
)
def test_every_public_function_has_an_example_that_works_when_pasted(home, layer):
    package = importlib.import_module(f"helpers.{layer}")
    for function in filter(callable, (getattr(package, name) for name in package.__all__ if name != "audit")):
        example = doctest.DocTestParser().get_doctest(function.__doc__, {}, function.__name__, None, 0)
        result = doctest.DocTestRunner().run(example)
        assert result.attempted and not result.failed
