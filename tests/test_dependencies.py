"""What pyproject.toml declares, against what the package imports."""

import ast
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dtrees.runtime.shipping import NUMBA_RELEASES

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
# IPython is imported only by a method that IPython itself calls.
AT_HAND = {*sys.stdlib_module_names, "dtrees", "IPython"}
DISTRIBUTIONS = {"arff": "liac-arff", "sklearn": "scikit-learn"}  # where the names differ


def requirements(lines):
    return {canonicalize_name(one.name): one for one in map(Requirement, lines)}


def imports():
    """Each top-level module that the package imports, with the extra that it asks for, if any."""
    for path in (ROOT / "dtrees").rglob("*.py"):
        tree = ast.parse(path.read_bytes())
        for node in tree.body if path.parent.name == "explain" else ():
            match node:
                case ast.If(ast.Name("TYPE_CHECKING"), body):
                    # These annotate plots and never run, so the extra for plots may supply them.
                    yield from ((one.module.partition(".")[0], "plot") for one in body)
                    body.clear()
        for node in ast.walk(tree):
            match node:
                case ast.Import(names):
                    yield from ((one.name.partition(".")[0], None) for one in names)
                case ast.ImportFrom(module, level=0):
                    yield module.partition(".")[0], None
                case ast.Call(ast.Name("import_extra"), [ast.Constant(name), ast.Constant(extra)]):
                    yield name.partition(".")[0], extra


def test_whatever_is_imported_is_declared():
    imported = {(module, extra) for module, extra in imports() if module not in AT_HAND}
    assert {("scipy", None), ("llvmlite", None), ("onnx", "export")} <= imported
    undeclared = set()
    for module, extra in imported:
        lines = PROJECT["optional-dependencies"][extra] if extra else PROJECT["dependencies"]
        if canonicalize_name(DISTRIBUTIONS.get(module, module)) not in requirements(lines):
            undeclared.add((module, extra))
    assert not undeclared


def test_numba_and_llvmlite_are_capped():
    declared = requirements(PROJECT["dependencies"])
    assert declared["numba"] == Requirement(NUMBA_RELEASES)  # which workers are held to
    for name in ("numba", "llvmlite"):
        major, minor = map(int, version(name).split(".")[:2])
        assert version(name) in declared[name].specifier
        assert f"{major + 1}.{minor}" not in declared[name].specifier


def test_the_image_pins_what_is_declared():
    lines = (ROOT / "deploy/constraints.txt").read_text().splitlines()
    pinned = dict(line.split("==") for line in lines if not line.startswith("#"))
    for name, requirement in requirements(PROJECT["dependencies"]).items():
        assert pinned[name] in requirement.specifier
