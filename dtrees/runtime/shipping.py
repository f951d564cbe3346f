"""Send this package to a scheduler and workers that lack it, and check those that have it.

What runs there is defined inside functions, so that it is pickled by value and needs no dtrees.
"""

import functools
import io
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dtrees.errors import ClusterError
from dtrees.runtime.dask_internals import metadata_setter

_PACKAGE = Path(__file__).parents[1]
_TOPIC = "dtrees-workers"


def ship(client: Any) -> None:
    """To the scheduler and to every worker, those that join later too."""
    from distributed import WorkerPlugin

    install = functools.partial(_installer(), _archive(), _own_findings()["digest"])
    inspect, set_metadata, topic = _inspector(), metadata_setter(), _TOPIC

    class Shipment(WorkerPlugin):
        async def setup(self, worker: Any) -> None:
            install(worker.local_directory)
            # Now, since an unfit worker dies of its first task, too soon to be asked.
            await set_metadata(worker, [topic, worker.address], inspect())

    client.run_on_scheduler(install)
    _check("The scheduler", client.run_on_scheduler(inspect))
    client.register_plugin(Shipment(), name="dtrees")


class Inspection:
    """Of the workers that a cluster has from now on."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._gone = self._findings().keys() - client.nthreads().keys()

    def check(self) -> None:
        for address, found in self._findings().items():
            if address not in self._gone:
                _check(f"The worker {address}", found)

    def _findings(self) -> dict[str, Any]:
        return self._client.get_metadata([_TOPIC], {})


def _check(subject: str, found: dict[str, Any]) -> None:
    ours = _own_findings()
    if found["missing"]:
        names = " ".join(found["missing"])
        raise ClusterError(
            f"{subject} lacks {names}, which dtrees needs there. "
            f"Run `pip install {names}` in its environment or image, and restart it."
        )
    if found["digest"] != ours["digest"]:
        raise ClusterError(
            f"{subject} has dtrees {found['version']} (source {found['digest']}), but this client "
            f"has {ours['version']} (source {ours['digest']}). Install the client's version there, "
            "or none, since the client then sends its own. Then restart the cluster."
        )


@functools.cache
def _own_findings() -> dict[str, Any]:
    return _inspector()()


@functools.cache
def _archive() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(_PACKAGE.rglob("*.py")):
            archive.write(path, path.relative_to(_PACKAGE.parent))
    return buffer.getvalue()


def _inspector() -> Callable[[], dict[str, Any]]:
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
        return {"missing": [], "version": version, "digest": package._digest}

    return inspect


def _installer() -> Callable[..., None]:
    def install(archive: bytes, digest: str, scratch: str | None = None) -> None:
        """Into the user's cache, where the workers of a machine share compiled kernels."""
        import contextlib
        import importlib.util
        import os
        import sys
        import tempfile

        if (found := importlib.util.find_spec("dtrees")) and found.origin:
            return
        cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        folder = Path(cache, "dtrees", f"source-{digest}")
        with contextlib.suppress(OSError):  # read-only, or another worker was faster
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
                zipfile.ZipFile(io.BytesIO(archive)).extractall(Path(draft, "source"))
                Path(draft, "source").rename(folder)
        if not os.path.isdir(folder):
            folder = Path(tempfile.mkdtemp(prefix="dtrees-", dir=scratch))
            zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
        sys.path.insert(0, str(folder))
        importlib.invalidate_caches()

    return install
