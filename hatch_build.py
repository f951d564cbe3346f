"""Compiles the usual kernels into the wheel, so that a first fit need not wait for them.

They serve the Python, Numba and processor that built them, as after `pip install .`. Anywhere else
they are passed over. DTREES_BUILD_KERNELS=0 leaves them out.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_IS_WANTED = os.environ.get("DTREES_BUILD_KERNELS") != "0"
_MAIN = "from dtrees.cli.main import main; main()"


class Kernels(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return self.metadata.core.dependencies if _IS_WANTED else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not _IS_WANTED or version == "editable":  # whose source is about to change
            return
        self._cache = tempfile.TemporaryDirectory()
        command = [sys.executable, "-B", "-c", _MAIN, "compile", "--usual"]
        environment = os.environ | {"NUMBA_CACHE_DIR": self._cache.name}
        if subprocess.run(command, cwd=self.root, env=environment).returncode:
            self.app.display_warning("dtrees will compile its kernels on first use instead.")
            return
        root = Path(self._cache.name, "dtrees")
        for path in root.rglob("*.nb[ic]"):
            build_data["force_include"][str(path)] = (
                f"dtrees/built/{path.relative_to(root).as_posix()}"
            )
