"""The names of Numba that its manual does not promise. Each has a test, for when it moves."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import locket
from numba.core import caching, cgutils, config, event

BOUNDSCHECK = config.BOUNDSCHECK  # type: ignore[attr-defined]
WITHOUT_RUNTIME: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True}
WITHOUT_PYTHON: dict[str, Any] = {"no_cpython_wrapper": True}


def cache_in(folder: Path, dispatcher: Any) -> None:
    """Without Numba's setting for the folder, which all threads share."""
    in_tree: Any = caching.CompileResultCacheImpl._locator_classes[1]  # renamed between releases
    locator = type("Locator", (in_tree,), {"get_cache_path": lambda _: str(folder)})
    store = type("Store", (caching.CompileResultCacheImpl,), {"_locator_classes": [locator]})
    cache = type("Cache", (caching.FunctionCache,), {"_impl_class": store})
    dispatcher._cache, compile_unlocked = cache(dispatcher.py_func), dispatcher.compile

    # Numba's cache has no lock, and a race can pair a signature with another's machine code.
    def compile_locked(signature: Any) -> Any:
        folder.mkdir(parents=True, exist_ok=True)
        with locket.lock_file(str(folder / f"{dispatcher.__name__}.lock")):
            return compile_unlocked(signature)

    dispatcher.compile = compile_locked


def is_compiled(function: Any) -> bool:
    """Whether a kernel is ready, in this process or on disk."""
    folder = function.stats.cache_path
    on_disk = folder is not None and any(Path(folder).glob(f"*.{function.__name__}-*.nbi"))
    return bool(function.signatures) or on_disk


def on_compiling(notify: Callable[[], object]) -> AbstractContextManager[object]:
    """Calls `notify` whenever Numba starts to compile a function of this package."""

    class Listener(event.Listener):
        def on_start(self, started: event.Event) -> None:
            if started.data["dispatcher"].py_func.__module__.startswith("dtrees."):
                notify()

        def on_end(self, ended: event.Event) -> None:
            pass

    return event.install_listener("numba:compile", Listener())


def check_bounds(context: Any, builder: Any, index: Any, length: Any) -> None:
    """If Numba checks bounds at all."""
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, index, length)


def value_of(array: Any) -> Any:
    return array._getvalue()


def is_x86_without(context: Any, feature: str) -> bool:
    triple, _, features = context.codegen().magic_tuple()
    return triple.startswith("x86") and f"+{feature}" not in features
