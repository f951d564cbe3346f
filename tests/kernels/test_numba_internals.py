"""If one of these fails, Numba has moved a name. Mend `dtrees/kernels/numba_internals.py`."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.extending import intrinsic

import dtrees
from dtrees.kernels import numba_internals as internals
from dtrees.kernels.intrinsics import view

SOURCES = {path: path.read_text("utf-8") for path in Path(dtrees.__file__).parent.rglob("*.py")}


def one():
    return 1


def plus_one(number):
    return number + 1


def test_no_other_module_uses_them():
    names = r"numba\.(core|config)|\b_nrt|no_c\w+_wrapper|py_func|_getvalue|codegen\(|\.cache_path"
    users = [path.name for path, source in SOURCES.items() if re.search(names, source)]
    assert users == ["numba_internals.py"]


def test_cgutils_has_all_that_we_take_from_it():
    names = set(re.findall(r"cgutils\.(\w+)", "".join(SOURCES.values())))
    assert names
    assert not names - set(dir(internals.cgutils))


def test_an_option_turns_the_runtime_off():
    with pytest.raises(Exception, match="NRT"):
        numba.njit(**internals.WITHOUT_RUNTIME)(lambda: [1, 2])()


@pytest.mark.parametrize(("options", "is_called"), [("AS_HELPER", False), ("AS_OUTLINED", True)])
def test_a_helper_becomes_machine_code_only_within_a_kernel(options, is_called):
    inner = numba.njit(**getattr(internals, options), **internals.WITHOUT_RUNTIME)(plus_one)
    outer = numba.njit(**internals.AS_KERNEL, **internals.WITHOUT_RUNTIME)(lambda n: 2 * inner(n))
    assert outer(3) == 8
    [code], [own] = outer.inspect_llvm().values(), inner.inspect_llvm().values()
    assert bool(re.search(r"call .*plus_one", code)) == is_called
    assert "br label" in own  # as nothing has optimised it
    assert not re.search(r"define .*(cpython|cfunc)", own)


def test_built_kernels_serve_even_without_a_cache(tmp_path):
    first, second = numba.njit(one), numba.njit(one)
    internals.cache_in(tmp_path / "built", first)
    internals.cache_in(Path(__file__, "no folder"), second, built=tmp_path / "built")
    assert first() == second() == 1
    assert second.stats.cache_hits


@pytest.mark.slow
def test_built_kernels_of_another_processor_are_passed_over(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, numba, pathlib\n"
        "from dtrees.kernels.numba_internals import cache_in\n"
        "one = numba.njit(lambda: 1)\n"
        "cache_in(pathlib.Path(sys.argv[1]), one, built=pathlib.Path('built'))\n"
        "print(one(), len(one.stats.cache_hits))\n"
    )

    def run(cache, **processor):
        command = [sys.executable, script, cache]
        return subprocess.check_output(command, env=os.environ | processor, cwd=tmp_path).split()

    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert run("built", **plain) == [b"1", b"0"]
    assert run("same", **plain) == [b"1", b"1"]
    assert run("other") == [b"1", b"0"]


def test_a_cache_fills_the_given_folder_under_a_lock(tmp_path):
    first, second = numba.njit(one), numba.njit(one)
    for dispatcher in (first, second):
        internals.cache_in(tmp_path, dispatcher)
    assert not internals.is_compiled(second)
    first()
    assert {path.suffix for path in tmp_path.iterdir()} == {".lock", ".nbi", ".nbc"}
    assert internals.is_compiled(second)
    assert second() == 1
    assert second.stats.cache_hits


@pytest.mark.parametrize(("module", "is_heard"), [("dtrees.tree", True), ("theirs", False)])
def test_compiling_is_heard_only_for_this_package(module, is_heard):
    heard = []
    with internals.on_compiling(lambda: heard.append(module)):
        numba.njit(eval("lambda: 1", {"__name__": module}))()
    assert bool(heard) == is_heard


def test_an_intrinsic_returns_an_array_and_checks_its_bounds():
    @numba.njit(boundscheck=True, **internals.WITHOUT_RUNTIME)  # a view counts no reference
    def last(array, length):
        return view(array, 1, length)[-1]

    assert last(np.arange(4), 2) == 2
    with pytest.raises(IndexError):
        last(np.arange(4), 4)


def test_the_processors_features_are_known():
    lacking = []

    @intrinsic
    def ask(_):
        def emit(context, *_):
            lacking.extend(internals.is_x86_without(context, name) for name in ("sse2", "no-such"))

        return numba.void(), emit

    numba.njit(lambda: ask())()
    assert lacking == [False, platform.machine().lower() in ("x86_64", "amd64")]
