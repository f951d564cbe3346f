import gc
import os
import socket
import subprocess
import sys

import fsspec
import pytest
import s3fs
from fsspec.asyn import sync_wrapper

import dtrees
from dtrees import InputError
from dtrees.io.writing import check_writable, replacing, write_once
from dtrees.tree.builder import Builder
from tests.support import assert_same_model, forest_for, labelled_table, program, wait_until

TABLE = labelled_table().astype({"grade": "string"})
SECRET = "very-secret-key"
FIT = ["--target", "y", "--seed", 0]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_open(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The address of a real S3 server, with the bucket `bucket`."""
    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    (folder / "bucket" / "rows").mkdir(parents=True)
    for part in range(2):
        TABLE[300 * part : 300 * part + 300].to_parquet(folder / f"bucket/rows/{part}.parquet")
    flags = [
        "--addr",
        f"127.0.0.1:{port}",
        "--auth-key",
        f"tester,{SECRET}",
        "--config",
        os.devnull,
    ]
    with subprocess.Popen([program("rclone"), "serve", "s3", folder, *flags]) as process:
        wait_until(lambda: is_open(port))
        yield f"http://127.0.0.1:{port}"
        process.kill()


@pytest.fixture(autouse=True)
def credentials(server, monkeypatch):
    values = {"ENDPOINT_URL": server, "ACCESS_KEY_ID": "tester", "SECRET_ACCESS_KEY": SECRET}
    for name, value in (values | {"EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    s3fs.S3FileSystem.clear_instance_cache()


def test_a_fit_reads_checkpoints_resumes_and_saves_there(run, monkeypatch):
    flags = [*FIT, "--set", "checkpoint=s3://bucket/trees", "--output", "s3://bucket/model"]
    assert run("fit", "s3://bucket/rows", *flags, "--trees", 30).status == 0
    grown, plan = [], Builder.plan
    monkeypatch.setattr(Builder, "plan", lambda *given: grown.append(given[1]) or plan(*given))
    assert run("fit", "s3://bucket/rows/*.parquet", *flags, "--trees", 33).status == 0
    assert sorted(grown) == [30, 31, 32]
    assert_same_model(dtrees.load("s3://bucket/model"), forest_for("two", 33).fit(TABLE, "y"))
    saved = fsspec.filesystem("s3").cat("bucket/model")
    assert SECRET.encode() not in saved
    assert b"s3://" not in saved


@pytest.mark.parametrize(
    ("setting", "bucket", "advice"),
    [
        ({}, "missing", "bucket"),
        ({"AWS_SECRET_ACCESS_KEY": f"{SECRET}-wrong"}, "bucket", "AWS_SECRET_ACCESS_KEY"),
        ({"AWS_ACCESS_KEY_ID": "stranger"}, "bucket", "AWS_ACCESS_KEY_ID"),
    ],
)
@pytest.mark.parametrize("role", ["data", "--output=", "--set=checkpoint="])
def test_a_store_that_cannot_be_used_is_refused_before_training(
    run, monkeypatch, setting, bucket, advice, role
):
    TABLE.to_parquet("rows.parquet")
    for name, value in setting.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delattr(Builder, "plan")
    where = (
        [f"s3://{bucket}/rows"] if role == "data" else ["rows.parquet", f"{role}s3://{bucket}/x"]
    )
    outcome = run("fit", *where, *FIT)
    assert outcome.status == 2
    assert advice in outcome.err
    assert SECRET not in outcome.err


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(InputError, match=r"\[s3\]"):
        dtrees.load("s3a://bucket/model")


@pytest.fixture
def writes(monkeypatch):
    """The requests that change an object, of a user who may not delete."""
    made, call = [], s3fs.S3FileSystem._call_s3

    async def note(files, method, *arguments, **options):
        if method.startswith("delete"):
            raise PermissionError
        if method.startswith(("put", "copy", "complete")):
            made.append((method, options["Key"]))
        return await call(files, method, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", note)
    monkeypatch.setattr(s3fs.S3FileSystem, "call_s3", sync_wrapper(note))
    return made


def test_a_save_is_one_write_to_the_key(writes):
    model, url = forest_for("two").fit(TABLE, "y"), "s3://bucket/run[1]/m.dtrees"
    check_writable(url)
    model.save(url)
    assert writes == [("put_object", "run[1]/m.dtrees")]
    assert_same_model(dtrees.load(url), model)


@pytest.mark.slow
def test_so_is_each_batch_of_a_checkpoint(writes, monkeypatch):
    forest = forest_for("two", checkpoint="s3://bucket/run[2]")
    forest.fit(TABLE, "y")
    assert len(set(writes)) == len(writes) > 0
    assert all(key.startswith("run[2]/") and key.endswith(".trees") for _, key in writes)
    monkeypatch.delattr(Builder, "plan")
    forest.fit(TABLE, "y")


@pytest.mark.slow
@pytest.mark.parametrize("n_bytes", [10, 6 * 2**20])
def test_a_write_that_fails_leaves_the_old_object(monkeypatch, n_bytes):
    def write_a_part():
        with replacing("s3://bucket/kept") as file:
            file.write(bytes(n_bytes))
            raise KeyboardInterrupt

    monkeypatch.setattr(s3fs.S3FileSystem, "default_block_size", 5 * 2**20)
    fsspec.filesystem("s3").pipe_file("bucket/kept", b"old")
    with pytest.raises(KeyboardInterrupt):
        write_a_part()
    gc.collect()
    assert fsspec.filesystem("s3").cat_file("bucket/kept") == b"old"


def test_a_model_replaces_a_model_there_but_no_data():
    model = forest_for("two").fit(TABLE, "y")
    for _ in range(2):
        model.save("s3://bucket/twice")
    with pytest.raises(InputError, match="is not a dtrees model"):
        model.save("s3://bucket/rows/0.parquet")


def test_a_claim_is_written_once():
    assert [write_once("s3://bucket/claim", data) for data in (b"a", b"b")] == [b"a", b"a"]


@pytest.mark.slow
def test_a_store_serves_from_a_bucket(run):
    flags = [*FIT, "--trees", 30, "--store", "s3://bucket/forest", "--workers", 1]
    assert run("fit", "s3://bucket/rows", *flags).status == 0
    dtrees.load("s3://bucket/forest").save("whole")
    assert_same_model(dtrees.load("whole"), forest_for("two").fit(TABLE, "y"))
    assert SECRET.encode() not in fsspec.filesystem("s3").cat("bucket/forest/model.dtrees")
