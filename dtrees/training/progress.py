"""What a fit tells its user while it runs, on standard error."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

Advance = Callable[[int], object]
_QUIET_SECONDS = 1.0


class Progress:
    def __init__(self, verbose: int | None = 0) -> None:
        """With `verbose=None`, bars appear on a terminal or in a notebook, after a second."""
        is_watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._shows_bars = is_watched if verbose is None else verbose > 0
        self._speaks = verbose is None or verbose > 0
        self._quiet_until = time.monotonic() + (_QUIET_SECONDS if verbose is None else 0)

    def say(self, message: str) -> None:
        """Explain a wait, even where nobody watches."""
        if self._speaks:
            print(f"dtrees: {message}", file=sys.stderr, flush=True)

    @contextlib.contextmanager
    def stage(self, name: str, total: int) -> Iterator[Advance]:
        if not (self._shows_bars and name):
            yield lambda steps: None
            return
        from tqdm import tqdm  # not at the top, since workers need not have it

        delay = max(0.0, self._quiet_until - time.monotonic())
        layout = "{desc:<20}{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}]"
        with tqdm(desc=name, total=total, delay=delay, bar_format=layout) as bar:
            yield bar.update
