"""What each released format version gave and stored, as `recording.py` recorded it."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

import dtrees
from dtrees.families.boosting.rounds import Rounds
from dtrees.families.isolation.trees import Isolator
from dtrees.io import container, migrations
from dtrees.io.migrations.survival_leaves import has_old_leaves
from dtrees.targets.losses.softmax import Softmax
from dtrees.tree.builder import Builder
from tests.io import recording
from tests.io.recording import FITS, N_CHECKPOINTED, N_ROUNDS, STORED, digest
from tests.support import (
    assert_same_model,
    booster_for,
    forest_for,
    ignoring_advice,
    shortcuts_for_small_tables,
)

VERSIONS = sorted(path.parent.name for path in STORED.glob("v*/digests.json"))
MODELS = recording.MODELS | recording.LATER
KERNEL_2 = {
    "forest-two": ["dab6aa9ab80e6d4f2d6e", "844420252edf0328f772"],
    "forest-many": ["7de01d1ca1ea357458ea", "75ab8aa8e030fe62d633"],
    "forest-value": ["542ebad997bf0d575153", "af8eb93fca4dab1b44dc"],
    "forest-rare": ["0f4700e114cde6ea713b", "c7257e170a06957a2588"],
}
pytestmark = ignoring_advice


def recorded(version):
    return json.loads((STORED / version / "digests.json").read_text())


def stored(kind):
    return [(version, name) for version in VERSIONS for name in recorded(version)[kind]]


@pytest.fixture
def grown(monkeypatch):
    """An entry for each tree that this process grows."""
    trees, plan, grow = [], Builder.plan, Rounds._with_leaves
    monkeypatch.setattr(Builder, "plan", lambda *given: trees.append(1) or plan(*given))
    isolate = Isolator._build
    monkeypatch.setattr(Isolator, "_build", lambda *given: trees.append(1) or isolate(*given))
    monkeypatch.setattr(Rounds, "_with_leaves", lambda *given: trees.append(1) or grow(*given))
    return trees


@pytest.mark.slow
@pytest.mark.parametrize("name", FITS)
def test_a_fit_is_the_released_one_on_every_strategy(name, monkeypatch, exact_forests):
    case = FITS[name]
    if case["target"] == "many":  # boosters were recorded with a hessian of 2 p (1 - p)
        monkeypatch.setattr(Softmax, "of", lambda target, _: Softmax(target, 2.0))
    holds_rows_out = case.get("early_stopping") or case.get("ccp_alpha") == "cv"
    expected = recorded("v3" if holds_rows_out else "v1")["fits"][name]  # v3 stratifies them
    assert digest(recording.fit(case)) == expected
    if "strategy" not in case:
        assert digest(recording.fit(case, strategy="sharded")) == expected


@pytest.mark.parametrize(("name", "expected"), KERNEL_2.items())
def test_a_seed_keeps_its_forest_until_the_kernels_version_rises(name, expected):
    found = [digest(recording.fit(MODELS[name]))]
    with shortcuts_for_small_tables():
        found.append(digest(recording.fit(MODELS[name])))
    assert found == expected


@pytest.mark.parametrize(("version", "name"), stored("models"))
def test_a_file_and_a_pickle_open_whole(version, name):
    path = STORED / version / name
    from_file = dtrees.load(path.with_suffix(".dtrees"))
    from_pickle = pickle.loads(path.with_suffix(".pickle").read_bytes())
    assert from_file.get_params() == from_pickle.get_params()
    for model in (from_file, from_pickle):
        expected = np.load(STORED / version / "outputs.npz")[name]
        np.testing.assert_array_equal(recording.outputs(model), expected, strict=True)
        digests = recorded(version)
        assert digest(model) == digests.get("opened", digests["models"])[name]


def grew_by_other_rules(version, name):
    """Whether today's next trees differ from that release's, or its own from today's."""
    if name == "booster-many":  # recorded with hessian_factor=2
        return version < "v4"
    return version < "v3" and name in ("booster-limits", "forest-survival")


def assert_starts_with(model, earlier, n_rounds):
    ours, theirs = (one._model.first(n_rounds) for one in (model, earlier))
    kept = theirs.trees
    if has_old_leaves(kept):  # they get new curves, which test_survival.py checks
        assert not has_old_leaves(ours.trees)
        new = "starts", "values", "leaf_weights", "curves"
        kept = kept._replace(**{name: getattr(ours.trees, name) for name in new})
    for own, other in zip(ours.trees, kept, strict=True):
        np.testing.assert_array_equal(own, other, strict=True)
    np.testing.assert_array_equal(ours.baseline, theirs.baseline)
    assert theirs.schema.equals(ours.schema)


@pytest.mark.slow
@pytest.mark.parametrize(("version", "name"), stored("longer"))
def test_a_checkpoint_resumes_without_growing_its_trees_again(
    version, name, tmp_path, grown, exact_forests
):
    shutil.copytree(STORED / version / "checkpoints", tmp_path / "folder")
    for _ in range(2):  # the second fit finds the trees that the first one added
        model = recording.fit(MODELS[name], checkpoint=tmp_path / "folder", random_state=None)
        assert len(grown) == (N_ROUNDS - N_CHECKPOINTED) * model._model.trees_per_round
    assert_starts_with(model, dtrees.load(STORED / version / f"{name}.dtrees"), N_CHECKPOINTED)
    if not grew_by_other_rules(version, name):
        assert digest(model) == recorded(version)["models"][name]


@pytest.mark.slow
@pytest.mark.parametrize(("version", "name"), stored("longer"))
def test_a_warm_start_keeps_the_trees_and_grows_the_rest(version, name, grown, exact_forests):
    path, case = STORED / version / f"{name}.dtrees", MODELS[name]
    if name == "booster-limits" and version < "v3":  # it did not record its held-out rows
        case = case | {"early_stopping": False}
    model = recording.fit(case, N_ROUNDS + 1, dtrees.load(path), warm_start=True)
    assert len(grown) == model._model.trees_per_round
    assert_starts_with(model, dtrees.load(path), N_ROUNDS)
    if not grew_by_other_rules(version, name):
        assert digest(model) == recorded(version)["longer"][name]


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", ["forest-two", "forest-value", "forest-rare"])
def test_exact_trees_are_kept_beside_compact_ones(version, name, tmp_path, grown):
    folder = shutil.copytree(STORED / version / "checkpoints", tmp_path / "folder")
    path = STORED / version / f"{name}.dtrees"
    resumed = recording.fit(MODELS[name], checkpoint=folder)
    assert len(grown) == N_ROUNDS - N_CHECKPOINTED
    assert_starts_with(resumed, dtrees.load(path), N_CHECKPOINTED)
    longer = recording.fit(MODELS[name], N_ROUNDS + 1, dtrees.load(path), warm_start=True)
    assert_starts_with(longer, dtrees.load(path), N_ROUNDS)


@pytest.mark.parametrize("name", ["booster-two", "booster-many", "booster-rare"])
def test_a_checkpoint_of_version_1_resumes_with_todays_defaults(name, tmp_path, grown):
    folder = shutil.copytree(STORED / "v1" / "checkpoints", tmp_path / "folder")
    model = recording.fit(MODELS[name], checkpoint=folder, category_smoothing=1)
    assert len(grown) == (N_ROUNDS - N_CHECKPOINTED) * model._model.trees_per_round
    assert_starts_with(model, dtrees.load(STORED / "v1" / f"{name}.dtrees"), N_CHECKPOINTED)


def test_a_model_in_the_codes_of_version_1_knows_its_rows_once_saved_again(tmp_path):
    model, rows = dtrees.load(STORED / "v1" / "forest-rare.dtrees"), []
    model.save(tmp_path / "model")
    model.fit = lambda X, y, _: rows.extend([X, y])
    recording.fit(MODELS["forest-rare"], earlier=model)
    expected = model.oob_predict_proba(*rows)
    np.testing.assert_array_equal(
        dtrees.load(tmp_path / "model").oob_predict_proba(*rows), expected
    )


@pytest.mark.parametrize("name", ["forest-rare", "booster-rare"])
def test_another_fits_checkpoint_of_version_1_leaves_the_codes_alone(name, tmp_path):
    shutil.copytree(STORED / "v1" / "checkpoints", tmp_path / "folder")
    expected = recording.fit(MODELS[name], random_state=8)
    model = recording.fit(MODELS[name], random_state=8, checkpoint=tmp_path / "folder")
    assert_same_model(model, expected)
    assert model._model.schema.levels[2].rare_code


@pytest.mark.parametrize("path", sorted(STORED.glob("*.dtrees")), ids=lambda path: path.stem)
def test_the_earliest_files_open(path):
    rows, model = pd.read_parquet(STORED / "rows.parquet"), dtrees.load(path)
    outputs = getattr(model, "predict_proba", model.predict)(rows)
    np.testing.assert_array_equal(outputs.reshape(len(rows), -1)[:, -1], rows[path.stem])


@pytest.mark.parametrize("family", ["forest", "booster"])
def test_the_earliest_checkpoints_resume(family, tmp_path, grown):
    shutil.copytree(STORED / "v1-checkpoint", tmp_path / "folder")
    model = forest_for("two", 3, oob_score=False) if family == "forest" else booster_for("two", 3)
    rows = pd.read_parquet(STORED / "rows.parquet").iloc[:, :6]
    model.set_params(checkpoint=tmp_path / "folder").fit(rows, "member")
    assert len(grown) == 1


def test_an_old_file_passes_through_each_migration_in_turn(monkeypatch):
    path = STORED / "v1" / "forest-two.dtrees"
    expected, current = dtrees.load(path), container.FORMAT_VERSION

    def noting(word):
        def migrate(contents):
            warnings = [*contents.metadata["warnings"], word]
            return contents._replace(metadata=contents.metadata | {"warnings": warnings})

        return migrate

    monkeypatch.setattr(container, "FORMAT_VERSION", current + 2)
    monkeypatch.setitem(migrations.MIGRATIONS, current, noting("first"))
    monkeypatch.setitem(migrations.MIGRATIONS, current + 1, noting("second"))
    for model in (dtrees.load(path), pickle.loads(path.with_suffix(".pickle").read_bytes())):
        assert model._fitted.warnings == [*expected._fitted.warnings, "first", "second"]
        assert_same_model(model, expected)


def test_a_pickled_search_opens():
    search = pickle.loads((STORED / "v3" / "search.pickle").read_bytes())
    assert search.best_params_ == {"min_samples_leaf": 1}
    assert search.best_score_ == 1.1272295993594534
    assert search.best_estimator_.predict(recording.rows()[:1]).tolist() == [1.854947689080197]
