"""The rules of the tree, which `docs/architecture.md` states."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CPP, PYTHON = ROOT / "cpp", ROOT / "python" / "conjgrad"
pytestmark = pytest.mark.skipif(not CPP.is_dir(), reason="the sources are not here")


def documented_order(prefix):
    text = (ROOT / "docs" / "architecture.md").read_text()
    return re.findall(rf"^\| `{prefix}/(\w+)/`", text, re.MULTILINE)


def test_every_folder_is_documented():
    assert set(documented_order("cpp")) == {path.name for path in CPP.iterdir()}
    private = {path.parent.name for path in PYTHON.glob("_*/__init__.py")}
    assert set(documented_order("python/conjgrad")) == private


def test_a_cpp_folder_includes_only_those_above_it():
    order = documented_order("cpp")
    includes = [
        (str(path.relative_to(CPP)), included)
        for path in CPP.rglob("*.?pp")
        for included in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE)
    ]
    assert len(includes) > len(order)
    ranks = {pair: [order.index(name.partition("/")[0]) for name in pair] for pair in includes}
    assert [pair for pair, (own, other) in ranks.items() if other > own] == []


def test_only_the_bindings_know_python():
    knowing = {
        path.parent.name
        for path in CPP.rglob("*.?pp")
        if re.search("<(pybind11|Python)", path.read_text())
    }
    assert knowing == {"bindings"}


def test_a_private_package_imports_only_those_above_it():
    order = documented_order("python/conjgrad")
    for rank, package in enumerate(order):
        imported = {
            node.module.split(".")[1]
            for path in (PYTHON / package).glob("*.py")
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.ImportFrom) and node.module.startswith("conjgrad.")
        }
        assert imported <= set(order[: rank + 1]), package
