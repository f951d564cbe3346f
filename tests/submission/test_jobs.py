import asyncio
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from distributed import Client, Security

import dtrees
from dtrees import ClusterError, DataWarning, InputError
from tests.support import (
    assert_same_model,
    booster_for,
    cut_at,
    forest_for,
    labelled_table,
    start_cluster,
    tasks_on,
    wait_until,
)
from tests.workers import Workers

TABLE = labelled_table()


@pytest.fixture
def one_thread(workers):
    workers.fill_to(1)
    with workers.client.as_current():
        yield workers
        for job in dtrees.jobs():
            job.release()
    wait_until(lambda: not tasks_on(workers.client))


@pytest.mark.slow
def test_jobs_outlive_the_process_that_submitted_them(workers):
    script = f"""
import dtrees
from distributed import Client
from tests.support import *
Client({workers.client.scheduler.address!r})
table = labelled_table()
lazy = cut_at(table, [200])
dtrees.submit(forest_for("two"), table, "y", name="memory")
dtrees.submit(forest_for("two", strategy="sharded"), lazy, "y", name="lazy")
dtrees.submit(booster_for("two"), lazy.persist(), "y", name="persisted", X_val=table, y_val="y")
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)
    forest = forest_for("two").fit(TABLE, "y")
    booster = booster_for("two").fit(TABLE, "y", X_val=TABLE, y_val="y")
    with workers.client.as_current():
        assert [(job.status, job.progress) for job in dtrees.jobs()] == [("pending", 0)] * 3
        workers.fill_to(1)
        for name, expected in {"memory": forest, "lazy": forest, "persisted": booster}.items():
            job = dtrees.attach(name)
            assert_same_model(job.result(), expected)
            assert (job.status, job.progress) == ("finished", 1)
            job.release()
        assert not dtrees.jobs()
    wait_until(lambda: not tasks_on(workers.client))


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.slow
def test_the_coordinating_worker_is_killed(one_thread, is_lazy):
    table = labelled_table(n_rows=20_000)
    forest = forest_for("two", 200, random_state=None, min_samples_leaf=20)
    job = dtrees.submit(forest, cut_at(table, [9000]) if is_lazy else table, "y")
    wait_until(lambda: job.progress > 0)
    os.kill(one_thread.processes[0].pid, signal.SIGKILL)
    wait_until(lambda: job.status == "pending")
    one_thread.start()
    found = job.result()
    assert_same_model(found, forest.set_params(random_state=found.seed_).fit(table, "y"))


def test_a_cancelled_job_frees_the_cluster_and_keeps_its_name(one_thread):
    job = dtrees.submit(forest_for("two", 50_000, max_depth=2), TABLE, "y", name="long")
    wait_until(lambda: job.status == "running" and job.progress > 0)
    dtrees.attach("long").cancel()
    wait_until(lambda: not tasks_on(one_thread.client))
    assert job.status == dtrees.attach("long").status == "cancelled"
    with pytest.raises(ClusterError, match="'long' was cancelled"):
        job.result()
    with pytest.raises(InputError, match=r"already has a job named 'long'.*release\(\)"):
        dtrees.submit(forest_for("two"), TABLE, "y", name="long")
    with pytest.raises(InputError, match="Did you mean 'long'"):
        dtrees.attach("lung")


def test_errors_and_warnings_reach_whoever_attaches(one_thread):
    dtrees.submit(forest_for("two"), TABLE, "size", name="gaps")
    with pytest.raises(InputError, match="The target has missing values"):
        dtrees.attach("gaps").result()
    assert dtrees.attach("gaps").status == "error"
    with pytest.warns(DataWarning, match="Grow more trees"):
        dtrees.submit(forest_for("two", 2), TABLE, "y").result()


def test_a_job_needs_a_cluster():
    with pytest.raises(InputError, match="Connect to one first"):
        dtrees.submit(forest_for("two"), TABLE, "y")


@pytest.mark.parametrize(
    "call",
    [dtrees.jobs, lambda: dtrees.attach("a"), lambda: dtrees.submit(forest_for("two"), TABLE, "y")],
    ids=["jobs", "attach", "submit"],
)
def test_an_asynchronous_client_is_refused(scheduler, call):
    async def use():
        address = scheduler.client.scheduler.address
        async with Client(address, asynchronous=True, set_as_default=False) as client:
            with client.as_current(), pytest.raises(InputError, match="without asynchronous=True"):
                call()

    asyncio.run(use())


def certify(role):
    """A key, and a certificate that it has signed itself."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={role}")
    draft = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    public = draft.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)
    return {"key": private.decode(), "cert": public.decode()}


@pytest.mark.slow
def test_a_job_runs_under_tls_where_a_worker_holds_only_its_own_certificate():
    made = {role: certify(role) for role in ("scheduler", "client", "worker")}

    def holding(*roles):
        held = {f"tls_{role}_{part}": text for role in roles for part, text in made[role].items()}
        return Security(tls_ca_file="".join(one["cert"] for one in made.values()), **held)

    with start_cluster(0, security=holding("scheduler", "client")) as client, client.as_current():
        workers = Workers(client)
        try:
            workers.fill_to(1, security=holding("worker"), protocol="tls")
            found = dtrees.submit(forest_for("two"), cut_at(TABLE, [200]), "y").result()
        finally:
            workers.kill_all()
    assert_same_model(found, forest_for("two").fit(TABLE, "y"))
