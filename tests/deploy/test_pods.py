"""The manifests of deploy/, and the lines of their page, on real pods: `make test-kube`.

The client is a pod too, so that it has the cluster's versions. This process is the laptop.
"""

import base64
import json
import os
import re
import uuid

import fsspec
import pytest
from distributed import Security

import dtrees
from tests.deploy.kube import ROOT, Namespace
from tests.deploy.page import Reader
from tests.support import assert_same_model, forest_for, labelled_table, wait_until

pytestmark = [pytest.mark.kube, pytest.mark.timeout(600)]
TABLE = labelled_table("many", 150_000).astype({"grade": "string"})
CLIENT = {"dtrees-client": "true"}
STORAGE = {
    "AWS_ACCESS_KEY_ID": "tester",
    "AWS_SECRET_ACCESS_KEY": uuid.uuid4().hex,
    "AWS_ENDPOINT_URL": "http://s3:9000",
    "AWS_EC2_METADATA_DISABLED": "true",
    # rclone sends the whole object's checksum with a range of it.
    "AWS_RESPONSE_CHECKSUM_VALIDATION": "when_required",
}
CONNECT = """
import dask.dataframe as dd, dtrees
from distributed import Client
client = Client("tls://dtrees-scheduler:8786", timeout=120)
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
        space.secret("dtrees-storage", STORAGE)
        space.start_pod("s3", os.environ["S3_IMAGE"], {"app": "s3"})
        space.kubectl("expose", "pod", "s3", "--port=9000")
        space.make_certificate()
        idle = os.environ["IMAGE"], CLIENT, {"args": ["sleep", "infinity"]}
        space.start_pod("client", *idle, has_certificate=True)
        space.start_pod("stranger", *idle)  # whose label gets it past the NetworkPolicy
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


def test_a_pods_worker_is_killed_in_each_stage(kube):
    kube.deploy("cluster")
    fitting = """
import dask, os, s3fs, signal
from distributed import WorkerPlugin

class KillOnce(WorkerPlugin):
    def __init__(self, stage):
        self.stage = stage

    def transition(self, key, start, finish, **_):
        if start == "executing" and self.stage in str(key):
            files, flag = s3fs.S3FileSystem(use_listings_cache=False), f"example/died/{self.stage}"
            if not files.exists(flag):
                files.pipe_file(flag, b"1")
                os.kill(os.getpid(), signal.SIGKILL)

dask.config.set({"dtrees.subtree-rows": 20_000})
for stage in STAGES:
    client.wait_for_workers(2, timeout=180)
    client.register_plugin(KillOnce(stage), name="kill")
    forest = dtrees.RandomForestClassifier(3, random_state=0, strategy="sharded")
    forest.set_params(store=f"s3://example/stores/{stage}")
    forest.fit(dd.read_parquet("s3://example/flights"), "y").save(f"s3://example/after-{stage}")
    assert s3fs.S3FileSystem(use_listings_cache=False).exists(f"example/died/{stage}")
"""
    stages = [
        "survey",
        "encode",
        "sum_bags",
        "sum_histograms",
        "sort_rows",
        "subtrees",
        "graft",
        "score",
    ]
    kube.python("client", CONNECT + fitting.replace("STAGES", repr(stages)))
    with pytest.warns(dtrees.DataWarning, match="every tree's bag"):
        expected = forest_for("many", 3).fit(TABLE, "y")
    for stage in stages:
        assert_same_model(fetch(kube, f"example/after-{stage}"), expected)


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


def test_scaling_down_keeps_the_workers_data(kube):
    kube.deploy("cluster")
    # Scattered data has no recipe, so it is there afterwards only if it was moved.
    scattering = """
client.wait_for_workers(2, timeout=180)
held = [client.scatter(f"value {i}", workers=[one]) for i, one in enumerate(client.nthreads())]
client.publish_dataset(held=held)
assert len({address for one in client.who_has(held).values() for address in one}) == 2
"""
    kube.python("client", CONNECT + scattering)
    kube.kubectl("scale", "daskworkergroup", "dtrees-default", "--replicas=1")
    wait_until(lambda: len(kube.workers()) == 1, 120)
    gathering = 'print(len(client.nthreads()), client.gather(client.get_dataset("held")))'
    assert kube.python("client", CONNECT + gathering).stdout == "1 ['value 0', 'value 1']\n"


@pytest.mark.parametrize("manifest", ["cluster", "autoscaling", "job"])
def test_a_client_without_the_certificate_is_turned_away(kube, manifest):
    if manifest == "job":
        name = "dtrees-fit"
        waiting = ("DaskJob", "/spec/job/spec/containers/0/args", ["sleep", "infinity"])
        kube.deploy(manifest, waiting, ("DaskJob", "/spec/cluster/spec/worker/replicas", 1))
    else:
        name = "dtrees"
        kube.deploy(manifest, ("DaskCluster", "/spec/worker/replicas", 1))
    listing = CONNECT.replace("dtrees-scheduler", f"{name}-scheduler")
    listing += "client.wait_for_workers(1, timeout=180); print(*client.nthreads())"
    [address] = kube.python("client", listing).stdout.split()

    [scheduler], [worker] = kube.pods("scheduler"), kube.workers()
    listening = kube.listening(scheduler)
    assert [port for _, port in listening] == [8786, 8788]  # and not the dashboard's
    guarded = [one for one in listening + kube.listening(worker) if one[1] != 8788]
    assert len(guarded) == 3  # the scheduler's, the worker's and its nanny's
    assert greeted(kube, "client", guarded, "/etc/dask-tls") == [True] * 3
    assert greeted(kube, "stranger", guarded, None) == [False] * 3
    other = Security.temporary()
    for file, text in {"tls.crt": other.tls_client_cert, "tls.key": other.tls_client_key}.items():
        kube.python("stranger", f"open('/tmp/{file}', 'w').write({text!r})")
    assert greeted(kube, "stranger", guarded, "/tmp") == [False] * 3

    asking = f"""
import json, urllib.request
from distributed import Client
try:
    Client("tcp://{name}-scheduler:8786", timeout=10)
except OSError:
    print("refused")
retiring = "http://{name}-scheduler:8788/api/v1/retire_workers"
print(*json.load(urllib.request.urlopen(retiring, b'{{"n": 1}}')))
"""
    assert kube.python("stranger", asking).stdout.split() == ["refused", address]
    assert kube.python("client", listing).stdout.split() == [address]


def greeted(kube, pod, addresses, keys):
    """Whether each server sends Dask's handshake to a pod that shows the certificate in `keys`."""
    code = f"""
import json, socket, ssl
context, keys = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), {keys!r}
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
if keys:
    context.load_cert_chain(keys + "/tls.crt", keys + "/tls.key")
def is_greeted(address):
    with socket.create_connection(address, timeout=60) as plain:
        try:
            with context.wrap_socket(plain) as secure:
                return bool(secure.recv(1))
        except (ssl.SSLError, ConnectionError):
            return False
print(json.dumps([is_greeted(address) for address in {addresses!r}]))
"""
    return json.loads(kube.python(pod, code).stdout)


def test_the_image_pins_every_package(namespace):
    listed = namespace.kubectl("exec", "client", "--", "pip", "list", "--format=freeze").stdout
    pinned = set((ROOT / "deploy/constraints.txt").read_text().split())
    unpinned = set(listed.lower().replace("_", "-").split()) - pinned
    assert {one.partition("=")[0] for one in unpinned} == {"dask-dtrees", "pip"}


def test_no_family_or_loss_compiles(namespace):
    fitting = """
import dtrees, pandas as pd
from dtrees.kernels.numba_internals import on_compiling
from dtrees.targets.losses.catalogue import losses_by_name
table = pd.read_parquet("s3://example/flights/0.parquet")[:20_000].eval("y = y + 1")
models = [getattr(dtrees, name)() for name in dtrees.__all__ if name.endswith(("fier", "ssor"))]
for loss in losses_by_name("regression"):
    level = 0.8 if loss == "quantile" else None
    models.append(dtrees.GradientBoostingRegressor(loss=loss, quantile=level))
for model in models:
    if "n_estimators" in model.get_params():
        model.set_params(n_estimators=3)
    for rows in (table, table.assign(y=table["y"] % 2 + 1), table[["size", "y"]]):
        with on_compiling(lambda: print(model, list(rows))):
            model.fit(rows, "y").predict(rows)
"""
    assert not set(namespace.python("client", fitting).stdout.splitlines())


@pytest.mark.timeout(1200)
def test_the_pages_lines_run_as_written(kube, tmp_path):
    kube.kubectl("delete", "secret", "dtrees-storage", "dtrees-tls")  # the page makes them again
    (tmp_path / "mine").mkdir()
    credentials = "".join(f"{name}={value}\n" for name, value in STORAGE.items())
    (tmp_path / "mine/credentials.env").write_text(credentials)
    choices = {"IMAGE": os.environ["IMAGE"], "BUCKET": "example", "TARGET": "y"}
    choices |= {"WORKER_CPUS": "700m", "WORKER_MEMORY": "1Gi"}

    with kube.forwarded("s3", 9000) as port:
        environment = STORAGE | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
        reader = Reader(kube, tmp_path, environment, **choices)
        assert "s3://example/late.dtrees" in reader.follow("From an empty cluster to a model")
    assert_same_model(fetch(kube, "example/late.dtrees"), forest_for("many", 100).fit(TABLE, "y"))

    printed = reader.follow("Notebooks")
    assert "DecisionTreeClassifier(" in printed
    assert "<Client: 'tls://" in printed
    assert re.search(r"^Python 3\.12\.", printed, re.MULTILINE)
    assert f"dask-dtrees=={dtrees.__version__}\n" in printed

    reader.follow("Sizing")
    limits = """
client.wait_for_workers(1, timeout=180)
print({one["memory_limit"] for one in client.scheduler_info()["workers"].values()})
"""
    assert kube.python("notebook", CONNECT + limits).stdout == f"{ {2**30} }\n"

    reader.follow("The certificate")
    kube.start_pod("renewed", os.environ["IMAGE"], CLIENT, {"args": ["sleep", "infinity"]}, True)
    kube.python("renewed", CONNECT + "client.wait_for_workers(1, timeout=180)")
    old = tmp_path / "mine/tls"
    for file in ("tls.crt", "tls.key"):
        kube.python("stranger", f"open('/tmp/{file}', 'w').write({(old / file).read_text()!r})")
    assert greeted(kube, "stranger", [("dtrees-scheduler", 8786)], "/tmp") == [False]
    assert not reader.unread
