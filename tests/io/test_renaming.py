"""What is stored does not follow the names in the source."""

import ast
import dataclasses
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dtrees
from dtrees.families.boosting.settings import Config
from dtrees.families.forest.model import Averaged
from dtrees.families.forest.quantiles import LeafTargets
from dtrees.model.fitted import Fit
from dtrees.model.origin import Origin
from dtrees.table.schema import Levels, Schema
from dtrees.table.selection import Selection
from dtrees.tree import Builder, Rules, Sampling, Trees

TYPES = [
    *(Averaged, Origin, Fit, LeafTargets, Levels, Schema, Selection),
    *(Config, Builder, Rules, Sampling, Trees),
]
# Fields that share their name with something of a library's, which a blind renaming would hit too.
FOREIGN = {"values", "codes", "names", "target", "layout", "scale", "unit", "warnings", "report"}
FOREIGN |= {"n_rows", "places", "schema", "parameters", "seed", "attributes", "points"}
_STORE = """
import pickle, sys
import dtrees, recording
assert dtrees.__file__.startswith(sys.argv[1])
for name in ("forest-value", "forest-limits", "booster-limits"):
    model = recording.fit(recording.MODELS[name], checkpoint="checkpoints", n_jobs=1)
    model.save(name)
    with open(name + ".pickle", "wb") as file:
        pickle.dump(model, file)
"""


def fields_of(kind):
    return getattr(kind, "_fields", None) or [one.name for one in dataclasses.fields(kind)]


def rename(package, names):
    """In code, and not in any text."""
    for path in package.rglob("*.py"):
        module = ast.parse(path.read_text("utf-8"))
        for node, part in itertools.product(ast.walk(module), ("id", "attr", "arg", "name")):
            if isinstance(name := getattr(node, part, None), str) and name in names:
                setattr(node, part, f"{name}_renamed")
        path.write_text(ast.unparse(module), "utf-8")


def stored_by(source, folder):
    folder.mkdir()
    paths = os.pathsep.join([str(source), str(Path(__file__).parent)])
    command = [sys.executable, "-c", _STORE, str(source)]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": paths}, cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    # How rounds are batched into files depends on the clock, so a checkpoint counts by its first.
    files = [*folder.glob("*-*"), *folder.glob("checkpoints/*/*-0-*.trees")]
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.slow
def test_renaming_the_fields_of_internal_types_changes_no_stored_byte(tmp_path):
    families = dtrees.RandomForestClassifier(), dtrees.GradientBoostingClassifier()
    public = {name for family in families for name in family.get_params()}
    names = {name for kind in TYPES for name in fields_of(kind)} - FOREIGN - public
    assert all(names & set(fields_of(kind)) for kind in TYPES)
    package = Path(dtrees.__file__).parent
    shutil.copytree(package, tmp_path / "source" / "dtrees")
    rename(tmp_path / "source" / "dtrees", names)

    expected = stored_by(package.parent, tmp_path / "before")
    assert len(expected) == 9
    assert stored_by(tmp_path / "source", tmp_path / "after") == expected
