import functools
import http.server
import json
import os
import pickle
import threading
import traceback

import numpy as np
import pytest

import dtrees
from dtrees import InputError
from dtrees.io import container, storage
from tests.support import assert_same_model, forest_for, labelled_table


@pytest.fixture
def saved(tmp_path):
    forest_for("two", min_samples_leaf=3).fit(labelled_table(), "y").save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    ("target", "parameters"),
    [
        ("two", {"voting": "hard"}),
        ("many", {"class_weight": {0: 2.0}}),
        ("value", {"max_bins": 999}),
    ],
)
def test_a_model_comes_back_whole(tmp_path, target, parameters):
    table = labelled_table(target)
    forest = forest_for(target, 50, ignore=["noise"], **parameters).fit(table, "y")
    forest.save(tmp_path / "model")
    forest.save("memory://model")
    copies = [*map(dtrees.load, [tmp_path / "model", "memory://model"])]
    for copy in (*copies, pickle.loads(pickle.dumps(forest))):
        assert_same_model(copy, forest)
        assert (type(copy), copy.get_params()) == (type(forest), forest.get_params())
        np.testing.assert_array_equal(copy.predict(table), forest.predict(table), strict=True)
        np.testing.assert_array_equal(copy.oob_predict(table, "y"), forest.oob_predict(table, "y"))


def test_any_damage_is_noticed(saved):
    data = saved.read_bytes()
    flipped = [
        data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in range(0, len(data), 499)
    ]
    for damaged in (b"", data[:-1], data[:100], pickle.dumps([1]), *flipped):
        saved.write_bytes(damaged)
        with pytest.raises(InputError, match="is damaged, or is not a dtrees model"):
            dtrees.load(saved)


@pytest.mark.parametrize(
    ("name", "index", "value"),
    [
        ("nodes", 0, 10**6 << 37),
        ("nodes", 0, 1 << 37 | 500 << 17),
        ("nodes", -1, 10**6),
        ("starts", (1, 0), 10**9),
        ("edge_starts", -1, 10**6),
        ("split_columns", 0, 99),
    ],
)
def test_an_index_out_of_range_is_noticed_despite_a_right_checksum(saved, name, index, value):
    contents = container.read(saved)
    contents.arrays[name][index] = value
    container.write(saved, contents)
    with pytest.raises(InputError, match="is damaged"):
        dtrees.load(saved)


def test_sets_too_narrow_for_their_column_are_noticed(tmp_path):
    levels = np.arange(3000) % 100
    model = dtrees.DecisionTreeClassifier(max_depth=2, categorical_features=[0])
    model.fit(levels[:, None], levels % 2).save(path := tmp_path / "model")
    contents = container.read(path)
    contents.arrays["sets"] = contents.arrays["sets"][:, :1].copy()
    container.write(path, contents)
    with pytest.raises(InputError, match="is damaged"):
        dtrees.load(path)


def test_a_loss_that_does_not_suit_the_classes_is_noticed(tmp_path):
    path = tmp_path / "model"
    dtrees.GradientBoostingClassifier(2, verbose=0).fit(labelled_table(), "y").save(path)
    contents = container.read(path)
    contents.metadata["loss"] = "poisson"
    container.write(path, contents)
    with pytest.raises(InputError, match="is damaged"):
        dtrees.load(path)


def test_a_newer_format_asks_for_an_upgrade(saved):
    contents = container.read(saved)
    contents.metadata["format_version"] += 1
    container.write(saved, contents)
    with pytest.raises(InputError, match="Upgrade dtrees"):
        dtrees.load(saved)


def test_a_failed_save_leaves_the_old_file_whole(saved, monkeypatch):
    def disk_is_full(_):
        raise OSError(28, "No space left on device")

    before, other = saved.read_bytes(), forest_for("value").fit(labelled_table("value"), "y")
    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match="No space"):
        other.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_an_unknown_parameter_asks_for_an_upgrade(saved):
    contents = container.read(saved)
    contents.metadata["parameters"]["from_the_future"] = 1
    container.write(saved, contents)
    with pytest.raises(InputError, match="Upgrade dtrees"):
        dtrees.load(saved)


def test_a_file_has_the_parameters_of_the_fit_and_of_our_class(tmp_path):
    class Mine(dtrees.RandomForestClassifier):
        def __init__(self, colour="red", max_depth=3):
            super().__init__(max_depth=max_depth)
            self.colour = colour

    Mine().fit(labelled_table(), "y").set_params(max_depth=9).save(tmp_path / "model")
    assert dtrees.load(tmp_path / "model").max_depth == 3


@pytest.mark.parametrize("url", ["s3://me:se/cret@bucket/m", "nosuch://me:se/cret@host/m?key=cret"])
def test_a_message_holds_no_secret(url):
    with pytest.raises(InputError) as refusal:
        dtrees.load(url)
    assert "cret" not in str(refusal.value)


@pytest.fixture
def served(tmp_path):
    """The URL of the test's folder, on a server that cannot send a part of a file."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("name", ["missing", "other"])
def test_a_signed_url_leaves_no_secret_in_a_traceback(served, tmp_path, name):
    (tmp_path / "other").write_text("no model")
    url = f"{served}/{name}?X-Amz-Algorithm=A&X-Amz-Signature=hush"
    with pytest.raises(InputError, match=f"/{name}'") as refusal:
        dtrees.load(url)
    assert "hush" not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize("n_first", [16, 10**4, 10**7])
def test_a_file_may_end_or_not_within_the_first_read(saved, served, monkeypatch, n_first):
    expected = dtrees.load(saved)
    monkeypatch.setattr(container, "_FIRST_BYTES", n_first)
    for location in (saved, f"{served}/model?sig=hush"):
        assert_same_model(dtrees.load(location), expected)


def with_length(header):
    return len(header).to_bytes(8, "little") + header


@pytest.mark.parametrize("start", [b"", b"a,b\n1,2\n", (2**31).to_bytes(8, "little") + b"{", None])
def test_a_huge_file_is_refused_by_its_start(saved, monkeypatch, start):
    """With None, it starts as a model."""
    if start is not None:
        saved.write_bytes(start)
    os.truncate(saved, 2**32)  # which takes no room
    monkeypatch.setattr(container, "read_bytes", lambda _: pytest.fail("It is read whole."))
    with pytest.raises(InputError, match="is not a dtrees model"):
        dtrees.load(saved)
    saved.unlink()


@pytest.mark.parametrize("is_inner", [False, True])
def test_a_header_that_is_nested_very_deep_is_refused(tmp_path, is_inner):
    deep = '{"a":' * 500_000 + "0" + "}" * 500_000
    header = json.dumps({"__metadata__": {"dtrees": deep}}) if is_inner else deep
    (tmp_path / "model").write_bytes(with_length(header.encode()))
    with pytest.raises(InputError, match="is not a dtrees model"):
        dtrees.load(tmp_path / "model")


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_a_name_is_no_pattern(saved, tmp_path, scheme):
    (tmp_path / "run[1]").mkdir()
    model, location = dtrees.load(saved), f"{scheme}{tmp_path}/run[1]/m[a].dtrees"
    for _ in range(2):
        model.save(location)
    assert_same_model(dtrees.load(location), model)
    files, path = storage.locate(location)
    assert files.ls(path.rpartition("/")[0], detail=False) == [path]


def test_an_old_file_is_never_written_to_where_a_rename_cannot_replace_it(saved, monkeypatch):
    def rename_as_on_windows(*_):
        raise FileExistsError

    os.link(saved, old := saved.with_name("old"))
    before = old.read_bytes()
    monkeypatch.setattr(os, "rename", rename_as_on_windows)
    forest_for("two").fit(labelled_table(), "y").save(saved)
    assert old.read_bytes() == before != saved.read_bytes()
