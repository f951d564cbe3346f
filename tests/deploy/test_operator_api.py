"""The scheduler's preload, asked as the operator asks it, on loopback."""

import json
import socket
import urllib.error
import urllib.request

import pytest

from dtrees.runtime.dask_internals import workers_of
from tests.deploy.kube import ROOT
from tests.support import start_cluster


@pytest.fixture(scope="module")
def served():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    preload = {
        "preload": [str(ROOT / "deploy/operator_api.py")],
        "preload_argv": [f"--operator-address={address}"],
    }
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, body=None):
        data = None if body is None else json.dumps(body).encode()
        try:
            with opener.open(f"http://{address}{path}", data) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as error:
            with error:
                return error.code

    with start_cluster(2, processes=False, protocol="tcp", scheduler_kwargs=preload) as client:
        yield client, ask


def statuses(client):
    return [one["status"] for one in workers_of(client).values()]


def test_it_names_the_emptiest_worker_and_retires_none(served):
    client, ask = served
    (full, _), (empty, spare) = workers_of(client).items()
    held = client.scatter(b"x" * 10_000, workers=[full])
    assert ask("/api/v1/retire_workers", {"n": 1}) == {empty: {"name": spare["name"]}}
    assert list(ask("/api/v1/retire_workers", {"n": 5})) == [empty, full]
    assert statuses(client) == ["running"] * 2
    assert list(client.who_has([held])[held.key]) == [full]


def test_it_takes_no_list_of_workers(served):
    client, ask = served
    for body in ({"workers": list(client.nthreads())}, {"n": "2"}, {"n": -1}, []):
        assert ask("/api/v1/retire_workers", body) == 400
    assert statuses(client) == ["running"] * 2


def test_it_serves_the_autoscaler_but_no_dashboard(served):
    _, ask = served
    assert ask("/api/v1/adaptive_target")["workers"] in (0, 1, 2)
    assert "idle_since" in ask("/api/v1/check_idle")
    for path in ("/status", "/info/main/logs.html", "/json/identity.json", "/api/v1/get_workers"):
        assert ask(path) == 404
