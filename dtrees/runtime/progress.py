"""Progress bars and status messages, on standard error."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

Advance = Callable[..., object]  # takes a number of steps, and may take a note to show
_QUIET_SECONDS = 1.0
_LOG = logging.getLogger("dtrees")


class Progress:
    def __init__(self, verbose: int | None = 0) -> None:
        """With `verbose=None`, bars appear on a terminal or in a notebook, after a second."""
        is_watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._shows_bars = is_watched if verbose is None else verbose > 0
        self._speaks = verbose is None or verbose > 0
        self._quiet_until = time.monotonic() + (_QUIET_SECONDS if verbose is None else 0)
        self.step: tuple[str, int, int] = ("", 0, 1)  # the stage, steps done, total steps
        self.share_grown = 0.0
        self._last_said = ""

    def hide_bars(self) -> None:
        self._shows_bars = False

    def say(self, message: str) -> None:
        """Print a message even if bars are hidden, but never the same one twice in a row."""
        if self._speaks and message != self._last_said:
            self._last_said = message
            print(f"dtrees: {message}", file=sys.stderr, flush=True)

    def explain(self, message: str, is_news: bool) -> None:
        """Log the reason for a choice. Print it too if it is unusual, or if bars are shown."""
        _LOG.info("%s", message)
        if is_news or self._shows_bars:
            self.say(message)

    @contextlib.contextmanager
    def timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if name:
            _LOG.debug("%s took %.3f s", name, time.perf_counter() - start)

    @contextlib.contextmanager
    def stage(self, name: str, total: int, grows_trees: bool = False) -> Iterator[Advance]:
        """Time a stage and show its bar. It yields a function to call as steps are done."""
        n_done = 0

        def advance(steps: int, note: str = "") -> None:
            nonlocal n_done
            n_done += steps
            if bar is not None:
                bar.set_postfix_str(note, refresh=False)
                bar.update(steps)
            if name:
                self.step = name, n_done, total
            if grows_trees:
                self.share_grown = max(self.share_grown, n_done / total)

        if name:
            self.step = name, 0, total
        with self.timed(name), self._bar(name, total) as bar:
            yield advance

    def _bar(self, name: str, total: int) -> contextlib.AbstractContextManager[Any]:
        if not (self._shows_bars and name):
            return contextlib.nullcontext()
        from tqdm import tqdm  # not at the top, since workers need not have it

        delay = max(0.0, self._quiet_until - time.monotonic())
        layout = "{desc:<20}{percentage:3.0f}%|{bar}| {n}/{total} [{elapsed}<{remaining}{postfix}]"
        return tqdm(desc=name, total=total, delay=delay, bar_format=layout)
