import pickle
from pathlib import Path

import fsspec
import pytest
from sklearn.base import clone
from sklearn.pipeline import Pipeline

import dtrees
from dtrees import ClusterError, DataWarning, InputError, RandomForestClassifier
from dtrees.errors import noting_warnings, warn
from dtrees.messages import Wording, for_command, without_secrets
from dtrees.redaction import quoted, safe_cause
from tests.io.recording import STORED

SIGNED = "?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=me%2Fs3&X-Amz-Signature=hush"
URL = f"https://store.test/a.csv{SIGNED}"


@pytest.mark.parametrize("frame", ["{}", "Cannot read '{}'. Ask a@b.", "({}): 403\nagain: {}, x"])
@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (URL, "https://store.test/a.csv"),
        (f"https://store.test/{SIGNED}", "https://store.test/"),
        (f"bucket/a@b.csv{SIGNED}", "bucket/a@b.csv"),
        ("/a.csv%3FX-Amz-Signature%3Dhush", "/a.csv"),
        ("/a.csv?sv=2024&sig=hu/sh%3D", "/a.csv"),
        ("https://store.test/a?download&code=hush", "https://store.test/a"),
        ("https://me:hush@store.test:81/a@b.csv", "https://store.test:81/a@b.csv"),
        (f"https://me:hush@store.test/a{SIGNED}", "https://store.test/a"),
        ("https://hush@store.test/a", "https://store.test/a"),
        ("sftp://me@home.test:hush@store.test/a", "sftp://store.test/a"),
        ("ftp://me:123@store.test/a", "ftp://store.test/a"),
        ("ftp://me:hu sh@store.test/a", "ftp://store.test/a"),
        ("ftp://me:h@u/sh@store.test/a", "ftp://store.test/a"),
        ("zip://a.csv::s3://me:/hu/sh+@bucket/a.zip", "zip://a.csv::s3://bucket/a.zip"),
    ],
)
def test_a_url_loses_only_its_secret(frame, given, shown):
    assert without_secrets(frame.format(given, given)) == frame.format(shown, shown)


@pytest.mark.parametrize(
    "text",
    [
        "data/a@b.csv",
        "s3://bucket/a@b.csv",
        "s3://bucket/time=12:30/a@b.csv",
        "s3://bucket/part-?.csv",
        "http://store.test:9000/a@b.csv",
        "http://[::1]:9000/a@b.csv",
        "abfs://container@account.test/a",
        "file://C:/data/a@b.csv",
        r"C:\data\a@b.csv",
        "data/y?ar=2024/a.csv",
        "tcp://127.0.0.1:8786 refused a@b.csv",
        "Column 'hit:recall@10' has 'owner:j.smith@acme.test'",
        "Did you mean 'a'? max_depth=3",
    ],
)
def test_other_text_stays_intact(text):
    assert without_secrets(text) == text


@pytest.mark.parametrize("kind", [InputError, ClusterError])
def test_an_error_holds_none_in_either_wording(kind):
    error = pickle.loads(pickle.dumps(kind(f"{URL} " + Wording("in Python", "in a shell"))))
    assert str(error) == "https://store.test/a.csv in Python"
    assert for_command(error) == "https://store.test/a.csv in a shell"


def test_a_warning_holds_none_nor_does_its_copy_for_the_model():
    with pytest.warns(DataWarning, match=r"a\.csv$"), noting_warnings() as noted:
        warn(URL)
    assert noted == ["https://store.test/a.csv"]


def test_a_librarys_message_loses_a_password_without_a_scheme():
    assert quoted(OSError("No 'me:hush/hush@bucket'")) == "No 'bucket'"


WITH_A_PASSWORD = [
    "sftp://me:hush@127.0.0.1/a",
    "ftp://me:hu/sh@127.0.0.1:2121/a",
    "https://hush@127.0.0.1/a",
    "s3://me:12/hush@bucket/a",
    "simplecache::ftp://me:hush@127.0.0.1/a",
    Path("sftp://me:hush@127.0.0.1/a"),
]


@pytest.mark.parametrize("url", [*WITH_A_PASSWORD, URL, "abfs://box/a?sv=1&sig=hush"])
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (RandomForestClassifier, "checkpoint"),
        (RandomForestClassifier, "store"),
        (dtrees.IsolationForest, "store"),
        (dtrees.GradientBoostingRegressor, "checkpoint"),
    ],
)
def test_an_estimator_never_holds_one(kind, name, url):
    pipeline = Pipeline([("model", kind())])
    for give in (
        lambda: kind(**{name: url}),
        lambda: setattr(pipeline[0], name, url),
        lambda: pipeline.set_params(**{f"model__{name}": url}),
    ):
        with pytest.raises(InputError, match=f"URL of {name} holds credentials") as refusal:
            give()
        assert "hush" not in str(refusal.value)
    assert "hush" not in f"{pipeline!r} {pipeline._repr_html_()} {pickle.dumps(pipeline)!r}"


@pytest.mark.parametrize("url", WITH_A_PASSWORD)
def test_no_file_is_opened_with_a_password(url, monkeypatch):
    model = dtrees.load(STORED / "v2" / "forest-two.dtrees")
    monkeypatch.delattr(fsspec, "url_to_fs")
    for use in dtrees.load, model.save, lambda path: dtrees.report(model, path):
        with pytest.raises(InputError, match="holds credentials") as refusal:
            use(url)
        assert "sh@" not in str(refusal.value)


@pytest.mark.parametrize(
    "folder",
    [
        "runs/12:30@home",
        "s3://bucket/time=12:30/a@b",
        "abfs://container@account.test/a",
        "sftp://me@store.test:22/a",
        "github://owner:repository@main/a",
    ],
)
def test_a_folder_without_one_is_taken(folder):
    assert RandomForestClassifier(checkpoint=folder).checkpoint == folder


def test_an_old_pickle_opens_without_its_password():
    forest = RandomForestClassifier()
    vars(forest)["checkpoint"] = "sftp://me:hush@store.test/a"
    assert clone(pickle.loads(pickle.dumps(forest))).checkpoint == "sftp://store.test/a"


def test_a_cause_is_dropped_only_if_its_chain_holds_one():
    error = OSError("data/a@b.csv")
    assert safe_cause(error) is error
    error.__context__ = ValueError(URL)
    assert safe_cause(error) is None
