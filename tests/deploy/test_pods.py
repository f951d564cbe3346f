"""The manifests of deploy/ on real pods: `make test-kube`.

The client is a pod too, so that it has the cluster's versions. This process is the laptop.
"""

import base64
import os
import subprocess
import uuid

import fsspec
import pytest

import dtrees
from tests.deploy.kube import Namespace
from tests.support import assert_same_model, forest_for, labelled_table, wait_until

pytestmark = [pytest.mark.kube, pytest.mark.timeout(600)]
TABLE = labelled_table("many", 150_000).astype({"grade": "string"})
CLIENT = {"dtrees-client": "true"}
CONNECT = """
import dask.dataframe as dd, dtrees
from distributed import Client
client = Client("dtrees-scheduler:8786", timeout=120)
"""
# Takes each worker's one thread. Else a fit may end before a pod or a client has started.
HOLD = """
import threading
from distributed import WorkerPlugin
class Hold(WorkerPlugin):
    def setup(self, worker):
        self.released = threading.Event()
        worker.executor.submit(self.released.wait)
    def teardown(self, worker):
        self.released.set()
client.register_plugin(Hold(), name="hold")
"""


@pytest.fixture(scope="module")
def namespace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overlay")
    space = Namespace(f"dtrees-test-{uuid.uuid4().hex[:6]}", folder)
    space.kubectl("create", "namespace", space.name)
    try:
        wait_until(lambda: not space.kubectl("get", "sa", "default", check=False).returncode)
        storage = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": uuid.uuid4().hex}
        storage |= {"AWS_ENDPOINT_URL": "http://s3:9000", "AWS_EC2_METADATA_DISABLED": "true"}
        # rclone sends the whole object's checksum with a range of it.
        storage["AWS_RESPONSE_CHECKSUM_VALIDATION"] = "when_required"
        space.secret("dtrees-storage", storage)
        space.start_pod("s3", os.environ["S3_IMAGE"], {"app": "s3"})
        space.kubectl("expose", "pod", "s3", "--port=9000")
        space.start_pod("client", os.environ["IMAGE"], CLIENT, {"args": ["sleep", "infinity"]})
        for part in range(3):
            data = TABLE[50_000 * part : 50_000 * (part + 1)].to_parquet(index=False)
            write = f"pipe_file('example/flights/{part}.parquet', {data!r})"
            space.python("client", f"import s3fs; s3fs.S3FileSystem().{write}")
        yield space
    finally:
        space.kubectl("delete", "namespace", space.name, "--wait=false")


@pytest.fixture
def kube(namespace):
    yield namespace
    namespace.remove_clusters()


def fetch(kube, name):
    code = (
        f"import base64, s3fs; print(base64.b64encode(s3fs.S3FileSystem().cat({name!r})).decode())"
    )
    with fsspec.open("memory://fetched", "wb") as file:
        file.write(base64.b64decode(kube.python("client", code).stdout))
    return dtrees.load("memory://fetched")


def test_pods_give_the_laptops_model_as_they_come_and_go(kube):
    kube.deploy("cluster")
    fitting = """
client.wait_for_workers(2, timeout=180)
table = dd.read_parquet("s3://example/flights")
for strategy in ("replicated", "sharded"):
    forest = dtrees.RandomForestClassifier(30, random_state=0, strategy=strategy)
    forest.fit(table, "y").save(f"s3://example/{strategy}")
workers = client.scheduler_info()["workers"].values()
assert [(one["nthreads"], one["memory_limit"]) for one in workers] == [(1, 2**31)] * 2
forest = dtrees.RandomForestClassifier(1000, min_samples_leaf=200, random_state=0)
job = dtrees.submit(forest, table, "y", name="long")
while job.progress < 0.02:
    assert job.status != "error", job.result()
"""
    assert "compiling" not in kube.python("client", CONNECT + fitting + HOLD).stderr
    before = kube.workers()
    kube.kubectl("delete", before[0], "--grace-period=0", "--force")
    kube.kubectl("scale", "daskworkergroup", "dtrees-default", "--replicas=3")
    collecting = """
client.wait_for_workers(3, timeout=180)
job = dtrees.attach("long")
assert job.status in ("pending", "running"), job
client.unregister_worker_plugin("hold")
job.result().save("s3://example/long")
counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
assert len(counts) == 3 and all(counts.values()), counts
"""
    kube.python("client", CONNECT + collecting)
    expected = forest_for("many").fit(TABLE, "y")
    for name in ("replicated", "sharded"):
        assert_same_model(fetch(kube, f"example/{name}"), expected)
    expected = forest_for("many", 1000, min_samples_leaf=200).fit(TABLE, "y")
    assert_same_model(fetch(kube, "example/long"), expected)


def test_the_autoscaler_adds_workers_for_a_fit(kube):
    limits = ("DaskCluster", "/spec/worker/replicas", 1), ("DaskAutoscaler", "/spec/maximum", 2)
    kube.deploy("autoscaling", *limits)
    fitting = """
client.wait_for_workers(1, timeout=180)
forest = dtrees.RandomForestClassifier(100_000, min_samples_leaf=2000, random_state=0)
dtrees.submit(forest, dd.read_parquet("s3://example/flights"), "y")
client.wait_for_workers(2, timeout=120)
"""
    kube.python("client", CONNECT + fitting)
    assert len(kube.workers()) == 2


def test_the_job_fits_from_and_to_object_storage(kube):
    kube.deploy("job", ("ConfigMap", "/data/TARGET", "y"), ("ConfigMap", "/data/TREES", "30"))

    def status():
        return kube.kubectl("get", "daskjob/dtrees-fit", "-o=jsonpath={.status.jobStatus}").stdout

    wait_until(lambda: status() in ("Successful", "Failed"), 300)
    assert status() == "Successful", kube.kubectl("logs", "dtrees-fit-runner").stdout
    assert_same_model(fetch(kube, "example/late.dtrees"), forest_for("many").fit(TABLE, "y"))


def test_tls_serves_only_a_client_with_a_certificate(kube, tmp_path):
    key, certificate = tmp_path / "tls.key", tmp_path / "tls.crt"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=dtrees"]
    subprocess.run(["openssl", *request, "-keyout", key, "-out", certificate], check=True)
    files = {"ca.crt": certificate, "tls.crt": certificate, "tls.key": key}
    kube.secret("dtrees-tls", {name: path.read_text() for name, path in files.items()})
    kube.deploy("tls", ("DaskCluster", "/spec/worker/replicas", 1))
    container = {
        "args": ["sleep", "infinity"],
        "envFrom": [{"configMapRef": {"name": "dtrees-tls"}}],
        "volumeMounts": [{"name": "tls", "mountPath": "/etc/dask-tls"}],
    }
    volumes = [{"name": "tls", "secret": {"secretName": "dtrees-tls"}}]
    kube.start_pod("trusted", os.environ["IMAGE"], CLIENT, container, volumes)
    job = "dtrees.submit(dtrees.DecisionTreeClassifier(), [[0], [1]], [0, 1]).result(180)"
    assert kube.python("trusted", f"{CONNECT}print({job}.get_n_leaves())").stdout == "2\n"

    stranger = """
import socket, ssl
from distributed import Client, Security
class Anonymous(Security):
    def get_connection_args(self, role):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return {"ssl_context": context}
socket.create_connection(("dtrees-scheduler", 8786)).close()
for scheme in ("tcp", "tls"):
    try:
        Client(f"{scheme}://dtrees-scheduler:8786", security=Anonymous(), timeout=5)
    except OSError:
        print("refused", scheme)
"""
    assert kube.python("client", stranger).stdout == "refused tcp\nrefused tls\n"
