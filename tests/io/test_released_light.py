"""What format version 2 stored of fits with light weights goes on whole."""

import shutil

import numpy as np
import pytest

import dtrees
from dtrees.errors import InputError
from tests.io.recording_light import FOLDER, FORESTS, MODELS, N_FINAL, N_STORED, fit, outputs
from tests.io.test_released import grown  # noqa: F401
from tests.support import assert_same_model, ignoring_advice

pytestmark = ignoring_advice


def assert_as_released(model, name):
    np.testing.assert_array_equal(outputs(model), np.load(FOLDER / "outputs.npz")[name])


@pytest.mark.parametrize(
    ("name", "kind"),
    [*((name, "checkpoint") for name in MODELS), *((name, "store") for name in FORESTS)],
)
@pytest.mark.parametrize("seed", [0, None])
def test_finished_trees_are_kept(name, kind, seed, tmp_path, request):
    trees = request.getfixturevalue("grown")
    folder = shutil.copytree(FOLDER / (name if kind == "store" else "checkpoints"), tmp_path / "to")
    for _ in range(2):
        assert_as_released(fit(name, N_FINAL, random_state=seed, **{kind: folder}), name)
        assert len(trees) == N_FINAL - N_STORED


@pytest.mark.parametrize("name", MODELS)
def test_a_warm_start_keeps_its_trees(name, request):
    trees, model = request.getfixturevalue("grown"), dtrees.load(FOLDER / f"{name}.dtrees")
    fit(name, N_FINAL, model, warm_start=True)
    if name in FORESTS:
        assert_as_released(model, name)
    fit(name, N_FINAL + 1, model)
    assert len(trees) == N_FINAL + 1 - N_STORED


def test_bags_of_a_smaller_share_are_not_taken_for_released_ones(tmp_path):
    smaller = fit("regressor", N_STORED, max_samples=0.25, checkpoint=tmp_path)
    assert_same_model(fit("regressor", N_FINAL, checkpoint=tmp_path), fit("regressor", N_FINAL))
    with pytest.raises(InputError, match="max_samples"):
        fit("regressor", N_FINAL, smaller, warm_start=True, max_samples=0.5)
    fit("regressor", N_STORED, max_samples=0.25, store=tmp_path / "store")
    with pytest.raises(InputError, match="another forest"):
        fit("regressor", N_FINAL, store=tmp_path / "store")
