"""Send this package to a scheduler and workers that lack it, and check those that have it.

The functions that run there are nested, so that they are pickled by value and need no dtrees.
"""

import contextlib
import functools
import io
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dtrees.errors import ClusterError
from dtrees.runtime.aliases import Client, Worker
from dtrees.runtime.dask_internals import metadata_setter

_PACKAGE = Path(__file__).parents[1]
_TOPIC, _SHIPPED = "dtrees-workers", "dtrees-shipped"
_ATTEMPTS = 5
# The releases whose private names `kernels/numba_internals.py` knows.
NUMBA_RELEASES = "numba>=0.61,<0.69"


def ship(client: Client) -> None:
    """Install dtrees on the scheduler and all workers, present and future, once per cluster."""
    from distributed import WorkerPlugin

    digest = _own_report()["digest"]
    if client.get_metadata([_SHIPPED], None) == digest:
        return
    install, inspect = functools.partial(_installer(), _archive(), digest), _inspector()
    set_metadata, topic = metadata_setter(), _TOPIC

    def equip(scratch: str | None = None) -> dict[str, Any]:
        return install(scratch) or inspect()

    class Shipment(WorkerPlugin):
        async def setup(self, worker: Worker) -> None:
            # Report at once: an unsuitable worker dies on its first task, before it can be asked.
            await set_metadata(worker, [topic, worker.address], equip(worker.local_directory))

    _check("The scheduler", client.run_on_scheduler(equip))
    # A worker that dies meanwhile fails the call, perhaps before the others have answered.
    # If workers keep dying, the fit may still succeed: the scheduler has the plugin by then.
    for _ in range(_ATTEMPTS):
        with contextlib.suppress(OSError):
            client.register_plugin(Shipment(), name="dtrees")
            client.set_metadata([_SHIPPED], digest)
            return


class WorkerReports:
    """What workers reported of their environments. Those that have already left are ignored."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._gone = self._reports().keys() - client.nthreads().keys()

    def check(self) -> None:
        for address, report in self._reports().items():
            if address not in self._gone:
                _check(f"The worker {address}", report)

    def _reports(self) -> dict[str, Any]:
        return self._client.get_metadata([_TOPIC], {})


def _check(subject: str, report: dict[str, Any]) -> None:
    ours = _own_report()
    if "unwritable" in report:
        raise ClusterError(
            f"{subject} lacks dtrees, and could not store the copy that this client sent: "
            f"{report['unwritable']}. Install dtrees there, or set its XDG_CACHE_HOME to a "
            "writable folder that has room, and restart it."
        )
    if report["missing"]:
        names = " ".join(report["missing"])
        raise ClusterError(
            f"{subject} lacks {names}, which dtrees needs there. "
            f"Run `pip install {names}` in its environment or image, and restart it."
        )
    if report["digest"] != ours["digest"]:
        raise ClusterError(
            f"{subject} has dtrees {report['version']} (source {report['digest']}), but this "
            f"client has {ours['version']} (source {ours['digest']}). Install the client's version "
            "there, or none, since the client then sends its own. Then restart the cluster."
        )
    if fault := _fault_of_numba(report):
        raise ClusterError(
            f"{subject} {fault}. Run `pip install '{NUMBA_RELEASES}'` in its "
            "environment or image, and restart it."
        )


def _fault_of_numba(report: dict[str, Any]) -> str | None:
    if "numba_error" in report:
        return f"cannot import Numba: {report['numba_error'].rstrip('.')}"
    oldest, too_new = map(_release, NUMBA_RELEASES.split(","))
    if oldest <= _release(report["numba"]) < too_new:
        return None
    return f"has Numba {report['numba']}, which dtrees does not support"


def _release(version: str) -> list[int]:
    """The major and minor numbers."""
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


@functools.cache
def _own_report() -> dict[str, Any]:
    return _inspector()()


@functools.cache
def _archive() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(_PACKAGE.rglob("*.py")):
            archive.write(path, path.relative_to(_PACKAGE.parent))
    return buffer.getvalue()


def _inspector() -> Callable[[], dict[str, Any]]:
    """A function that reports the missing packages and the versions of the process it runs in."""

    def inspect() -> dict[str, Any]:
        import hashlib
        import importlib.util

        needed = ("numba", "pandas", "pyarrow", "dtrees")
        if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
            return {"missing": missing[:-1] if missing[1:] and "dtrees" in missing else missing}
        package: Any = importlib.import_module("dtrees")
        if not hasattr(package, "_digest"):  # kept, since the files may change under a process
            paths = sorted(Path(package.__path__[0]).rglob("*.py"), key=Path.as_posix)
            source = b"".join(path.read_bytes() for path in paths).replace(b"\r\n", b"\n")
            package._digest = hashlib.sha256(source).hexdigest()[:12]
        version = getattr(package, "__version__", "of another project")
        report = {"missing": [], "version": version, "digest": package._digest}
        try:
            return report | {"numba": importlib.import_module("numba").__version__}
        except (ImportError, OSError) as error:  # as with a NumPy or llvmlite that it does not know
            return report | {"numba_error": str(error)}

    return inspect


def _installer() -> Callable[..., dict[str, Any] | None]:
    """A function that unpacks the archive and puts it on `sys.path`, unless dtrees is installed."""

    def unpack(archive: zipfile.ZipFile, folder: Path) -> None:
        """Extract the archive atomically, or check the copy that is already there."""
        import tempfile

        if not folder.is_dir():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
                archive.extractall(Path(draft, "source"))
                with contextlib.suppress(OSError):  # another worker was faster
                    Path(draft, "source").rename(folder)
        if any((folder / name).read_bytes() != archive.read(name) for name in archive.namelist()):
            raise OSError("an earlier copy is damaged")

    def install(archive: bytes, digest: str, scratch: str | None) -> dict[str, Any] | None:
        """Return a report if it fails, and None otherwise.

        The user's cache is tried first, as the workers of a machine share compiled kernels there.
        """
        import importlib.util
        import os
        import shutil
        import sys
        import tempfile

        if (spec := importlib.util.find_spec("dtrees")) and spec.origin:
            return None
        cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        faults = []
        for parent in dict.fromkeys([cache, scratch, None]):  # None is the temporary folder
            private = None
            try:
                private = None if parent == cache else tempfile.mkdtemp("", "dtrees-", parent)
                folder = Path(private or cache, "dtrees", f"source-{digest}")
                unpack(zipfile.ZipFile(io.BytesIO(archive)), folder)
            except OSError as error:
                faults.append(f"{parent or 'the temporary folder'} ({error.strerror or error})")
                if private:
                    shutil.rmtree(private, ignore_errors=True)
            else:
                sys.path.insert(0, str(folder))
                importlib.invalidate_caches()
                return None
        return {"unwritable": ", ".join(faults)}

    return install
