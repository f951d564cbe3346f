"""Only a failure of the user's own tasks is one to read a partition."""

import threading
import traceback

import dask
import pytest

from dtrees import InputError
from dtrees.runtime.cluster import Cluster
from dtrees.runtime.runner import Runner, Step
from dtrees.runtime.shuffle import shuffle

URL = "https://me:hush@store.test/a@b.csv?X-Amz-Algorithm=A&X-Amz-Signature=hush"


@pytest.fixture(params=["one thread", "threads", "cluster"])
def runner(request):
    local = Runner(1 if request.param == "one thread" else 2)
    is_local = request.param != "cluster"
    with local if is_local else Cluster(request.getfixturevalue("client"), local) as runner:
        yield runner


def failing(kind):
    def fail(*_):
        error = KeyError("fault" * (10_000 if kind == "long" else 1))
        if kind == "unpicklable":
            error.lock = threading.Lock()
        raise error

    return fail


def partition():
    return dask.delayed(int)()


def assert_blames_no_partition(runner, calls):
    with pytest.raises(Exception, match=r"fault|Long error") as raised:
        runner.gather(calls)
    assert not isinstance(raised.value, InputError)


@pytest.mark.parametrize("kind", ["plain", "long", "unpicklable"])
def test_a_fault_of_ours_is_raised_as_it_is(runner, kind):
    assert_blames_no_partition(runner, [(failing(kind), partition())])
    assert_blames_no_partition(runner, [(str, Step(failing(kind), partition()))])


def test_so_is_one_before_a_shuffle(runner, monkeypatch):
    monkeypatch.setattr("dtrees.runtime.shuffle._MOST_PAIRS_PER_TASK", 0)
    pieces = shuffle([(failing("long"), partition())] * 2, [None] * 2, runner)
    assert_blames_no_partition(runner, [(len, piece) for piece in pieces])


def test_so_is_one_in_taking_a_result(runner):
    with pytest.raises(KeyError):
        runner.run([(str, partition())], failing("plain"))


@pytest.mark.parametrize("kind", ["plain", "long", "unpicklable"])
def test_the_users_task_is_blamed_with_its_error_as_the_cause(runner, kind):
    with pytest.raises(InputError, match="A partition could not be read") as raised:
        runner.gather([(str, partition()), (str, Step(str, dask.delayed(failing(kind))()))])
    assert raised.value.__cause__ is not None


def test_the_users_error_is_quoted_without_its_secrets(runner):
    def read():
        raise FileNotFoundError(URL)

    with pytest.raises(InputError, match=r"FileNotFoundError: https://store\.test/a@b") as raised:
        runner.gather([(str, dask.delayed(read)())])
    assert "hush" not in "".join(traceback.format_exception(raised.value))
