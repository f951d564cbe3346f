"""A kernel's folder must change with all source that is compiled into it, and with no other."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import pytest
from numba.core.caching import CacheImpl

import dtrees
from dtrees.kernels import compiling, helper, kernel, plain_helper

_FILES = {
    "__init__.py": "",
    "kernels/__init__.py": "from dtrees.kernels.intrinsics import at",
    "kernels/intrinsics.py": "at = 0",
    "tree/__init__.py": "",
    "tree/nodes.py": "from dtrees.kernels import at\nMISSING = 0",
    "tree/rules.py": "",
    "tree/unrelated.py": "",
}


class Package:
    """A stand-in for the source of dtrees."""

    def __init__(self, root):
        self.root = root
        for name, text in _FILES.items():
            self.append(name, text)

    def append(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.root / name).open("a") as file:
            file.write(f"{text}\n")
        forget_sources()

    def function(self, name, *enclosed):
        """As if that file defined it. It closes over a value, if one is given."""
        self.append(name, "")
        names = {"__name__": f"dtrees.{name.removesuffix('.py').replace('/', '.')}"}
        source = "make = lambda inner: lambda: inner" if enclosed else "make = lambda: lambda: 0"
        exec(compile(source, self.root / name, "exec"), names)
        return names["make"](*enclosed)

    def files_that_count(self, function):
        counting = set()
        for name in _FILES:
            before = folder_of(function)
            self.append(name, "# edited")
            if folder_of(function) != before:
                counting.add(name)
        return counting


def forget_sources():
    for function in vars(compiling).values():
        getattr(function, "cache_clear", lambda: None)()


def folder_of(function):
    return kernel(function).stats.cache_path


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setattr(compiling, "_PACKAGE", tmp_path / "dtrees")
    monkeypatch.setattr(compiling, "cache_root", lambda: tmp_path / "cache")
    yield Package(tmp_path / "dtrees")
    forget_sources()


def test_the_root_is_the_package():
    assert Path(dtrees.__file__).parent == compiling._PACKAGE


@pytest.mark.parametrize(
    "statement",
    [
        "from dtrees.tree.nodes import MISSING",
        "from dtrees.tree.nodes import (\n    MISSING,\n)",
        "from dtrees.tree import nodes",
        "from dtrees.tree import nodes as other",
        "from dtrees.tree import (\n    rules,  # (first)\n    nodes,\n)",
        "import numpy, dtrees.tree.nodes as nodes",
        "from . import nodes",
        "from ..tree.nodes import MISSING",
        "if True:\n    from dtrees.tree.nodes import MISSING",
    ],
)
def test_every_import_counts_directly_or_not(package, statement):
    package.append("tree/grow.py", statement)
    counting = package.files_that_count(package.function("tree/grow.py"))
    assert counting >= {"tree/nodes.py", "kernels/__init__.py", "kernels/intrinsics.py"}
    assert "tree/unrelated.py" not in counting


def test_imports_may_form_a_cycle(package):
    package.append("tree/__init__.py", "from dtrees.tree import rules")
    package.append("tree/rules.py", "from dtrees.tree import nodes")
    assert "tree/nodes.py" in package.files_that_count(package.function("tree/rules.py"))


@pytest.mark.parametrize("wrap", [helper, plain_helper])
def test_what_a_kernel_closes_over_counts_at_any_depth(package, wrap):
    inner = package.function("tree/rules.py", package.function("tree/nodes.py"))
    counting = package.files_that_count(package.function("tree/grow.py", wrap(inner)))
    assert counting >= {"tree/rules.py", "tree/nodes.py", "kernels/intrinsics.py"}
    assert "tree/unrelated.py" not in counting


def test_threads_that_define_kernels_at_once_keep_their_folders(package, monkeypatch):
    functions = [package.function("tree/nodes.py"), package.function("tree/rules.py")]
    expected, setting = list(map(folder_of, functions)), numba.config.CACHE_DIR
    together, locate = threading.Barrier(2), CacheImpl.__init__

    def locate_together(*arguments):
        together.wait()
        locate(*arguments)
        together.wait()

    monkeypatch.setattr(CacheImpl, "__init__", locate_together)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(folder_of, functions)) == expected
    assert setting == numba.config.CACHE_DIR
