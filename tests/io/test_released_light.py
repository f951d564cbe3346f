"""What format version 2 stored of fits with light weights is kept."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import dtrees
from dtrees.errors import InputError
from tests.io.recording_light import FOLDER, FORESTS, MODELS, N_FINAL, N_STORED, Y, fit, outputs
from tests.io.test_released import assert_starts_with, grown  # noqa: F401
from tests.support import assert_same_model, ignoring_advice

pytestmark = ignoring_advice


def assert_keeps_the_stored_trees(model, name):
    model._fit = replace(model._fit, model=model._model.in_memory("A test"))
    assert_starts_with(model, dtrees.load(FOLDER / f"{name}.dtrees"), N_STORED)


@pytest.mark.parametrize(
    ("name", "kind"),
    [*((name, "checkpoint") for name in MODELS), *((name, "store") for name in FORESTS)],
)
@pytest.mark.parametrize("seed", [0, None])
def test_finished_trees_are_kept(name, kind, seed, tmp_path, request):
    trees = request.getfixturevalue("grown")
    folder = shutil.copytree(FOLDER / (name if kind == "store" else "checkpoints"), tmp_path / "to")
    for _ in range(2):
        model = fit(name, N_FINAL, random_state=seed, **{kind: folder})
        assert_keeps_the_stored_trees(model, name)
        assert len(trees) == N_FINAL - N_STORED


@pytest.mark.parametrize("name", MODELS)
def test_a_warm_start_keeps_its_trees(name, request):
    trees, model = request.getfixturevalue("grown"), dtrees.load(FOLDER / f"{name}.dtrees")
    changes = {} if name in FORESTS else {"early_stopping": False}
    fit(name, N_FINAL, model, warm_start=True, **changes)
    assert_keeps_the_stored_trees(model, name)
    fit(name, N_FINAL + 1, model)
    assert len(trees) == N_FINAL + 1 - N_STORED


def test_rounds_that_held_out_other_rows_draw_a_warning(tmp_path):
    folder = shutil.copytree(FOLDER / "checkpoints", tmp_path / "to")
    with pytest.warns(dtrees.DataWarning, match="held out other rows"):
        fit("stopping", N_FINAL, checkpoint=folder)


@pytest.mark.parametrize("name", FORESTS)
def test_a_number_of_draws_gives_the_released_forest(name, tmp_path, exact_forests):
    folder = shutil.copytree(FOLDER / "checkpoints", tmp_path / "to")
    rate = dtrees.load(FOLDER / f"{name}.dtrees")._model.origin.sampling.rate
    weight = 200 if name == "regressor" else np.where(Y, 0.9, 0.1).sum()
    model = fit(name, N_FINAL, checkpoint=folder, max_samples=round(rate * weight))
    np.testing.assert_array_equal(outputs(model), np.load(FOLDER / "outputs.npz")[name])


def test_bags_of_a_smaller_share_are_not_taken_for_released_ones(tmp_path):
    smaller = fit("regressor", N_STORED, max_samples=0.25, checkpoint=tmp_path)
    assert_same_model(fit("regressor", N_FINAL, checkpoint=tmp_path), fit("regressor", N_FINAL))
    with pytest.raises(InputError, match="max_samples"):
        fit("regressor", N_FINAL, smaller, warm_start=True, max_samples=0.5)
    fit("regressor", N_STORED, max_samples=0.25, store=tmp_path / "store")
    with pytest.raises(InputError, match="another forest"):
        fit("regressor", N_FINAL, store=tmp_path / "store")
