"""Every use of Numba's undocumented names. Each has a test that fails if it moves."""

import contextlib
import glob
import hashlib
import pickle
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import locket
from llvmlite import binding as llvm
from numba.core import caching, cgutils, codegen, compiler, config, event, serialize

BOUNDSCHECK = config.BOUNDSCHECK  # type: ignore[attr-defined]
WITHOUT_RUNTIME: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True}


class _KernelCode(codegen.JITCodeLibrary):
    """A kernel's code, optimised as a whole. Numba would build a pass manager per function."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal  # which lets unused arguments go
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization, options.slp_vectorization = True, False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _HelperCode(_KernelCode):
    """A helper's code, which becomes machine code only inside a kernel."""

    codegen: Any = SimpleNamespace(set_env=lambda *_: None)  # which would write to machine code

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _OutlinedCode(_HelperCode):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not (function.is_declaration or function.linkage):  # so it is the helper itself
                function.attributes.add("noinline")
        super().add_ir_module(module)


def _compiled_to(code: Any) -> dict[str, Any]:
    class Compiler(compiler.Compiler):
        def __init__(self, *arguments: Any) -> None:
            super().__init__(*arguments)
            state = self.state
            state.library = code(state.targetctx.codegen(), "dtrees")
            state.library.enable_object_caching()

    return {"pipeline_class": Compiler, "no_cpython_wrapper": code is not _KernelCode}


AS_KERNEL, AS_HELPER, AS_OUTLINED = map(_compiled_to, (_KernelCode, _HelperCode, _OutlinedCode))


class _CheckedStore(caching.CompileResultCacheImpl):
    """A cache entry with a checksum, since damaged machine code could crash or miscompute."""

    def reduce(self, compiled: Any) -> tuple[bytes, bytes]:
        data = serialize.dumps(super().reduce(compiled))
        return hashlib.sha256(data).digest(), data

    def rebuild(self, context: Any, stored: tuple[bytes, bytes]) -> Any:
        checksum, data = stored
        if hashlib.sha256(data).digest() != checksum:
            raise ValueError("its checksum does not match")
        return super().rebuild(context, pickle.loads(data))


def _cache_class(folder: Path) -> Any:
    in_tree: Any = caching.CompileResultCacheImpl._locator_classes[1]  # renamed between releases

    class Locator(in_tree):
        def get_cache_path(self) -> str:
            return str(folder)

        def get_source_stamp(self) -> int:
            return 0  # and not a file's time, which an installer changes

        def ensure_cache_path(self) -> None:
            """Create nothing yet, since a failure here would make the import fail."""

    store: Any = type("Store", (_CheckedStore,), {"_locator_classes": [Locator]})

    return type("Cache", (caching.FunctionCache,), {"_impl_class": store})


def cache_in(
    folder: Path,
    dispatcher: Any,
    on_failure: Callable[[Exception], object] = lambda _: None,
    built: Path | None = None,
) -> None:
    """Cache a kernel in `folder`, without changing Numba's setting, which all threads share.

    The folder's name must be a digest of the source. `built` is a read-only folder of the same
    kind. If the cache fails, the function is compiled without it.
    """
    writable: Any = _cache_class(folder)

    class Cache(writable):
        built_folder = built

        def load_overload(self, *arguments: Any) -> Any:
            with contextlib.suppress(Exception):  # fall back on the writable cache
                ready = built and _cache_class(built)(dispatcher.py_func).load_overload(*arguments)
                if ready:
                    return ready
            try:
                return super().load_overload(*arguments)
            except Exception as error:  # damage to a pickle can raise anything
                on_failure(error)
                try:
                    for name in _files_of(dispatcher, "nb[ic]"):
                        (folder / name).unlink()
                except OSError:
                    self.disable()
                return None

        def save_overload(self, *arguments: Any) -> None:
            try:
                super().save_overload(*arguments)
            except OSError as error:
                on_failure(error)

    dispatcher._cache = Cache(dispatcher.py_func)
    compile_unlocked = dispatcher.compile

    # Numba's cache has no lock, and a race can pair a signature with another's machine code.
    def compile_locked(signature: Any) -> Any:
        lock = locket.lock_file(str(folder / f"{dispatcher.__name__}.lock"))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except OSError as error:
            on_failure(error)
            dispatcher._cache.disable()
            return compile_unlocked(signature)
        try:
            return compile_unlocked(signature)
        finally:
            with contextlib.suppress(OSError):
                lock.release()

    dispatcher.compile = compile_locked


def is_compiled(function: Any) -> bool:
    """Whether a kernel is ready, in this process or on disk."""
    folders = None, function._cache.built_folder
    return bool(function.signatures) or any(_files_of(function, "nbi", one) for one in folders)


def _files_of(function: Any, suffix: str, folder: Path | None = None) -> list[str]:
    folder = folder or function.stats.cache_path
    return glob.glob(f"*.{function.__name__}-*.{suffix}", root_dir=folder) if folder else []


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
    """Emit a bounds check, if Numba's bounds checking is on."""
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, index, length)


def value_of(array: Any) -> Any:
    return array._getvalue()


def is_x86_without(context: Any, feature: str) -> bool:
    triple, _, features = context.codegen().magic_tuple()
    return triple.startswith("x86") and f"+{feature}" not in features


def has_x86_feature(context: Any, feature: str) -> bool:
    triple, _, features = context.codegen().magic_tuple()
    return triple.startswith("x86") and f"+{feature}" in features


def deposits_quickly(context: Any) -> bool:
    """Whether the processor has `pdep` in hardware. AMD's first two Zen designs emulate it."""
    is_emulated = context.codegen().magic_tuple()[1] in ("znver1", "znver2")
    return has_x86_feature(context, "bmi2") and not is_emulated
