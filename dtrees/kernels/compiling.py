"""How kernels are compiled and cached.

Kernels run without Numba's runtime, so passing arrays around costs no reference counting. In
return they cannot allocate: their callers make every buffer with NumPy.
"""

import ast
import contextlib
import functools
import hashlib
import inspect
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload, register_jitable
from numpy.typing import NDArray

from dtrees.kernels.numba_internals import (
    AS_HELPER,
    AS_KERNEL,
    AS_OUTLINED,
    BOUNDSCHECK,
    WITHOUT_RUNTIME,
    cache_in,
)

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_BUILT = _PACKAGE / "built"  # in a wheel: see hatch_build.py
_OPTIONS: dict[str, Any] = {"error_model": "numpy", **WITHOUT_RUNTIME}
_VARIANTS: dict[Callable[..., Any], dict[Any, Any]] = {}
_FIRST_WARNING = threading.Lock()  # never released, so only one warning is logged


@functools.cache
def cache_root() -> Path:
    """The first writable cache folder. If there is none, the one to name in the warning."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    personal = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    parents = [chosen] if chosen else [personal, str(_PACKAGE / "__pycache__")]
    folders = [Path(parent, "dtrees") for parent in parents]
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return folders[0]


def _log_cache_failure(error: Exception) -> None:
    """Log once that the cache failed. A Python warning could be set to raise and stop a fit."""
    if not _FIRST_WARNING.acquire(blocking=False):
        return
    if isinstance(error, OSError):
        fault = (
            f"cannot be used ({error.strerror or error}), so each process compiles them anew. "
            "Set NUMBA_CACHE_DIR to a writable folder on a local disk that has room."
        )
    else:
        fault = "has a damaged file, so that kernel is compiled again."
    logging.getLogger("dtrees").warning(
        "dtrees: the cache of kernels in %s %s", cache_root(), fault
    )


@functools.cache
def _read(module: str) -> tuple[str, list[str]]:
    """The source of a dtrees module and the names that it imports. Empty for other modules."""
    path = _PACKAGE.joinpath(*module.split(".")[1:])
    parent = module if path.is_dir() else module.rpartition(".")[0]
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    if module.partition(".")[0] != "dtrees" or not path.is_file():
        return "", []
    source, names = path.read_text("utf-8"), []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [one.name for one in node.names]
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), parent)
            names += [origin, *(f"{origin}.{one.name}" for one in node.names)]
    return source, names


def _digest(function: Callable[..., Any]) -> str:
    """A hash of the source of a function's module, its closure's modules, and their imports.

    Numba notices a change only in a kernel's own file, not in the helpers that it inlines.
    """
    sources, unread = {}, [function.__module__]
    while unread:
        if (module := unread.pop()) not in sources:
            sources[module], imported = _read(module)
            unread += imported
    cells = getattr(inspect.unwrap(function), "__closure__", None) or ()
    enclosed = [_digest(cell.cell_contents) for cell in cells]
    # Numba's own key leaves out whether bounds are checked.
    setting = f"{numba.__version__} {BOUNDSCHECK} {sys.implementation.cache_tag}"
    text = "".join([*sources.values(), *enclosed, setting])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and inline it there."""
    return cast(Function, numba.njit(forceinline=True, **AS_HELPER, **_OPTIONS)(function))


def outlined(function: Function) -> Function:
    """A `helper` that is called and not inlined, so that its hot loop has all the registers."""
    return cast(Function, numba.njit(forceinline=False, **AS_OUTLINED, **_OPTIONS)(function))


def plain_helper(function: Function) -> Function:
    """A `helper` that stays a plain function, for NumPy code or for a kernel to close over."""
    return cast(Function, register_jitable(forceinline=True, **AS_HELPER, **_OPTIONS)(function))


def generic(function: Function) -> Function:
    """A `helper` that has a `variant` for some kinds of argument."""
    variants = _VARIANTS[function] = {}

    def choose(*arguments: Any) -> Any:
        fields = [field for one in arguments for field in _fields(one)]
        kinds = (getattr(one, "instance_class", None) for one in (*arguments, *fields))
        return next((variants[kind] for kind in kinds if kind in variants), function)

    options: Any = {"forceinline": True, **AS_HELPER, **_OPTIONS}
    overload(function, jit_options=options, strict=False)(choose)
    return function


def variant(usual: Callable[..., Any], kind: type) -> Callable[[Function], Function]:
    """Replace a `generic` helper where an argument, or a field of one, is the tuple `kind`.

    The choice is made while compiling, so the usual kernel pays nothing for it. A kernel's module
    must import that of the variant, or its cache would miss a change there.
    """
    return lambda function: _VARIANTS[usual].setdefault(kind, function)


def _fields(argument: Any) -> tuple[Any, ...]:
    return tuple(argument) if isinstance(argument, numba.types.BaseNamedTuple) else ()  # type: ignore[arg-type]


def kernel(function: Function) -> Function:
    """Compile a function that only Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, **AS_KERNEL, **_OPTIONS)(function)
    digest = _digest(function)
    cache_in(cache_root() / digest, dispatcher, _log_cache_failure, _BUILT / digest)
    return cast(Function, dispatcher)
