"""Another thread ends a call, at the worst of moments."""

import sys
import weakref
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from distributed import Event

from dtrees import ClusterError
from dtrees.runtime.cluster import Cluster
from dtrees.runtime.runner import Runner
from tests.support import tasks_on, wait_until

FAULT = "The job was cancelled."


@pytest.fixture
def runner(client):
    with Cluster(client, Runner(1)) as runner:
        yield runner
    wait_until(lambda: not tasks_on(client))


def test_an_abort_ends_the_call_that_waits(client, runner):
    def block():
        Event("started").set()
        Event("freed").wait()

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(runner.gather, [(block,)])
        Event("started", client).wait()
        try:
            runner.abort(ClusterError(FAULT))
            with pytest.raises(ClusterError, match=FAULT):
                waiting.result()
        finally:
            Event("freed", client).set()


def test_an_abort_bears_a_task_that_is_sent_while_it_lists_the_tasks(runner):
    _kept, sendings = runner.keep([(int,), (int,)]), []

    def send_after_the_first_item(frame, event, _):
        if event == "return" and frame.f_code is weakref.WeakSet.__iter__.__code__ and not sendings:
            sendings.append(pool.submit(runner.share, 0))
            wait(sendings, timeout=1)  # in vain, if it is rightly held back

    with ThreadPoolExecutor(1) as pool:
        sys.setprofile(send_after_the_first_item)
        try:
            runner.abort(ClusterError(FAULT))
        finally:
            sys.setprofile(None)
    assert str(sendings[0].exception()) == FAULT


@pytest.mark.parametrize("n_earlier", [0, 1])
def test_a_call_after_an_abort_needs_no_second_cancel(client, runner, monkeypatch, n_earlier):
    def fail(_):
        raise OSError

    runner.gather([(int,)] * n_earlier)
    runner.abort(ClusterError(FAULT))
    monkeypatch.setattr(client, "cancel", fail)
    with pytest.raises(ClusterError, match=FAULT):
        runner.gather([(int,)])
