"""How kernels are compiled and cached.

Kernels run without Numba's runtime, so passing arrays around costs no reference counting. In
return they cannot allocate: their callers make every buffer with NumPy.
"""

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import locket
import numba
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_COMPILED = re.compile(rb"^@(helper|kernel)|^(from|import) numba", re.MULTILINE)
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _cache_folder() -> Path | None:
    """A writable folder named by the kernels' source, or None if there is none.

    Numba notices a change only in a kernel's own file, not in the helpers that it inlines.
    """
    source = Path(__file__).parent
    texts = (path.read_bytes() for path in sorted(source.parent.rglob("*.py")))
    digest = hashlib.sha256(b"".join(text for text in texts if _COMPILED.search(text)))
    # Numba's own key leaves out whether bounds are checked.
    digest.update(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())  # type: ignore[attr-defined]
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    personal = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for parent in [chosen] if chosen else [personal, str(source / "__pycache__")]:
        folder = Path(parent, "dtrees", digest.hexdigest()[:16])
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


_CACHE = _cache_folder()


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and inline it there."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile a function that only Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    if _CACHE is not None:
        _cache_in(_CACHE, dispatcher)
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
