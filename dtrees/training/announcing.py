"""Say why a first fit is slow."""

import contextlib
from collections.abc import Iterator

from numba.core import event

from dtrees.runtime.runner import Runner
from dtrees.tree.grow.depth_first import grower_is_compiled


class _Announcer(event.Listener):
    def __init__(self, runner: Runner) -> None:
        self._progress, self._has_spoken = runner.progress, False

    def announce(self) -> None:
        if not self._has_spoken:
            self._has_spoken = True
            self._progress.say(
                "compiling its kernels, which can take 30 s, once for each kind of model"
            )

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("dtrees."):
            self.announce()

    def on_end(self, ended: event.Event) -> None:
        pass


@contextlib.contextmanager
def announcing_compilation(runner: Runner) -> Iterator[None]:
    announcer = _Announcer(runner)
    if runner is not runner.local and not runner.gather([(grower_is_compiled,)])[0]:
        announcer.announce()
    with event.install_listener("numba:compile", announcer):
        yield
