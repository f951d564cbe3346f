"""Clocks, memory gauges and tables of results."""

import logging
import multiprocessing
import platform
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dask.system

MIB = 2**20


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


class _StageClock(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.stages: Counter[str] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        if "took" in record.msg:
            name, duration = record.args
            self.stages[name] += duration


def clock_stages() -> Counter[str]:
    """The seconds in each stage of dtrees, from now until the next call."""
    logger, clock = logging.getLogger("dtrees"), _StageClock()
    logger.handlers = [clock]
    logger.setLevel(logging.DEBUG)
    return clock.stages


def reset_peak_memory() -> int:
    """Start a new peak at the resident bytes of now, which it returns. Linux only."""
    Path("/proc/self/clear_refs").write_text("5")
    return peak_memory()


def peak_memory(process: int | str = "self") -> int:
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def print_machine(*distributions: str) -> None:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{(processor or [platform.machine()])[0]}, {dask.system.CPU_COUNT} cores")
    versions = ", ".join(f"{name} {version(name)}" for name in distributions)
    print(f"Python {platform.python_version()}, {versions}\n")


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names: str) -> None:
    print_row(names)
    print_row("---" for _ in names)
