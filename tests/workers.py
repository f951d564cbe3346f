"""Real worker processes that start in a moment, since they fork from one that is warmed up."""

import asyncio
import contextlib
import faulthandler
import logging
import multiprocessing
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import psutil
from distributed import Worker, WorkerPlugin

from dtrees.runtime.dask_internals import workers_of
from tests.support import start_cluster, wait_until

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.warm_up"])


def _serve(address, options):
    async def serve():
        async with Worker(address, dashboard_address="127.0.0.1:0", **options) as worker:
            await worker.finished()

    logging.disable()
    faulthandler.enable()  # a fit recovers from a crash, which would otherwise leave no trace
    dask.config.set(options.pop("config", {}))
    asyncio.run(serve())


class Workers:
    def __init__(self, client):
        self.client, self.processes = client, []

    def start(self, **options):
        options = {"nthreads": 1, "memory_limit": "2GiB", "host": "127.0.0.1"} | options
        process = _CONTEXT.Process(target=_serve, args=(self.client.scheduler.address, options))
        process.start()
        self.processes.append(process)

    def fill_to(self, count, **options):
        for _ in range(count - sum(process.is_alive() for process in self.processes)):
            self.start(**options)
        # The scheduler lists a worker before it may be given tasks.
        wait_until(lambda: sum(one != "init" for one in self.statuses().values()) == count)

    def statuses(self):
        return {address: one["status"] for address, one in workers_of(self.client).items()}

    def kill_all(self):
        for process in self.processes:
            process.kill()
            process.join()
        self.processes.clear()
        wait_until(lambda: not self.client.nthreads())

    @contextlib.contextmanager
    def starting_one_when(self, condition):
        def start():
            wait_until(condition, 200)
            self.start()

        with ThreadPoolExecutor(1) as pool:
            starting = pool.submit(start)
            yield
            starting.result()  # which fails if the condition never held


@contextlib.contextmanager
def bare_cluster():
    with start_cluster(0) as client:
        workers = Workers(client)
        try:
            yield workers
        finally:
            workers.kill_all()


@contextlib.contextmanager
def dying_once_stopped(pids, seconds=3):
    """One of these processes must get SIGSTOP within the block. It is killed a while later."""
    processes = [psutil.Process(pid) for pid in pids]

    def stopped():
        return [one for one in processes if one.status() == psutil.STATUS_STOPPED]

    def kill():
        wait_until(stopped, 200)
        time.sleep(seconds)
        stopped()[0].kill()

    with ThreadPoolExecutor(1) as pool:
        killing = pool.submit(kill)
        yield
        killing.result()


class KillOnce(WorkerPlugin):
    """Kills one worker as it ends such a task, before it can report. `after` spares the first."""

    name = "kill-once"

    def __init__(self, task_name, flag, after=0, signal=signal.SIGKILL):
        self.signal = signal
        self.task_name, self.flag, self.after = task_name, Path(flag), after

    def transition(self, key, start, finish, **_):
        if start == "executing" and self.task_name in str(key):
            self.after -= 1
            if self.after < 0:
                with contextlib.suppress(FileExistsError):
                    self.flag.touch(exist_ok=False)
                    os.kill(os.getpid(), self.signal)
