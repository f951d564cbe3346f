"""How kernels are compiled and cached.

Kernels run without Numba's runtime, so passing arrays around costs no reference counting. In
return they cannot allocate: their callers make every buffer with NumPy.
"""

import contextlib
import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import locket
import numba
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@functools.cache
def _cache_root() -> Path | None:
    """A writable folder, or None if there is none."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    personal = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for parent in [chosen] if chosen else [personal, str(_PACKAGE / "__pycache__")]:
        folder = Path(parent, "dtrees")
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


@functools.cache
def _digest(module: str) -> str:
    """Of a module's source and of all that it imports from this package.

    Numba notices a change only in a kernel's own file, not in the helpers that it inlines.
    """
    path = _PACKAGE.joinpath(*module.split(".")[1:])
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8")
    imported = re.findall(r"^from (dtrees\.\S+) import", source, re.MULTILINE)
    # Numba's own key leaves out whether bounds are checked.
    settings = f"{numba.__version__} {numba.config.BOUNDSCHECK}"  # type: ignore[attr-defined]
    text = "".join([source, settings, *map(_digest, imported)])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and inline it there."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def plain_helper(function: Function) -> Function:
    """A `helper` that stays a plain function, for NumPy code or for a kernel to close over."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """Compile a function that only Python calls. It releases the GIL and is cached on disk."""
    enclosed = (cell.cell_contents for cell in function.__closure__ or ())
    modules = sorted({one.__module__ for one in (function, *enclosed)})
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    if (root := _cache_root()) is not None:
        _cache_in(root / "-".join(map(_digest, modules)), dispatcher)
    return cast(Function, dispatcher)


def is_compiled(function: Any) -> bool:
    """Whether a kernel is ready, in this process or on disk."""
    folder = function.stats.cache_path
    on_disk = folder is not None and any(Path(folder).glob(f"*.{function.__name__}-*.nbi"))
    return bool(function.signatures) or on_disk


def _cache_in(folder: Path, dispatcher: Any) -> None:
    config: Any = numba.config
    default, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        dispatcher.enable_caching()
    finally:
        config.CACHE_DIR = default
    compile_unlocked = dispatcher.compile

    # Numba's cache has no lock, and a race can pair a signature with another's machine code.
    def compile_locked(signature: Any) -> Any:
        folder.mkdir(parents=True, exist_ok=True)
        with locket.lock_file(str(folder / f"{dispatcher.__name__}.lock")):
            return compile_unlocked(signature)

    dispatcher.compile = compile_locked
