"""The stores that releases wrote, as `recording_stores.py` recorded them."""

import pickle
import shutil

import fsspec
import numpy as np
import pytest

import dtrees
from tests.io import recording
from tests.io.recording import N_ROUNDS, STORED
from tests.io.recording_stores import CASES, url_of
from tests.support import ignoring_advice

VERSIONS = sorted(path.name.removesuffix("-stores") for path in STORED.glob("v*-stores"))
pytestmark = [ignoring_advice, pytest.mark.parametrize("version", VERSIONS)]


def assert_gives_the_recorded_outputs(model, version, name):
    expected = np.load(STORED / version / "outputs.npz")[name]
    np.testing.assert_array_equal(recording.outputs(model), expected, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_a_store_and_its_pickle_open(version, name):
    folder = STORED / f"{version}-stores" / name
    for path in folder.iterdir():
        fsspec.filesystem("memory").pipe_file(f"{url_of(name)}/{path.name}", path.read_bytes())
    for model in dtrees.load(folder), pickle.loads(folder.with_suffix(".pickle").read_bytes()):
        assert_gives_the_recorded_outputs(model, version, name)


@pytest.mark.parametrize("name", ["forest-two", "extra-value", "forest-isolation"])
@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("is_exact", [False, True])
def test_a_store_keeps_its_pieces_and_takes_more_trees(
    version, name, is_warm, is_exact, tmp_path, request
):
    if is_exact:
        request.getfixturevalue("exact_forests")
    store = shutil.copytree(STORED / f"{version}-stores" / name, tmp_path / "store")
    before = {path: path.read_bytes() for path in store.glob("*.trees")}
    earlier = dtrees.load(store) if is_warm else None
    options = {"store": store, "random_state": None, "warm_start": is_warm}
    recording.fit(CASES[name], N_ROUNDS + 1, earlier, **options)
    assert {path: path.read_bytes() for path in before} == before
    assert len(list(store.glob("*.trees"))) == len(before) + 1
    if is_exact:
        expected = recording.outputs(recording.fit(CASES[name], N_ROUNDS + 1))
        np.testing.assert_array_equal(recording.outputs(dtrees.load(store)), expected)


def test_a_store_without_a_claim_is_not_taken_by_another_fit(version, tmp_path):
    store = shutil.copytree(STORED / f"{version}-stores" / "forest-two", tmp_path / "store")
    for _ in "finished", "unfinished":
        with pytest.raises(dtrees.InputError, match="holds another forest"):
            recording.fit(CASES["forest-two"], store=store, max_depth=2)
        (store / "model.dtrees").unlink(missing_ok=True)
    model = recording.fit(CASES["forest-two"], store=store)
    assert_gives_the_recorded_outputs(model, version, "forest-two")
