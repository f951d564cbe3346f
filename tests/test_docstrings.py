"""Everything public has a complete numpydoc docstring, with an example that runs."""

import dataclasses
import doctest
import functools
import inspect
import re
import subprocess
import sys

import dask
import matplotlib.pyplot as plt
import pandas as pd
import pytest
from numpydoc.docscrape import NumpyDocString

import dtrees
from dtrees.estimators.glossary import documented
from dtrees.estimators.tuning import Search
from dtrees.submission.job import Job


def everything_public():
    found = [getattr(dtrees, name) for name in dtrees.__all__ if name not in ("mlflow", "plot")]
    found += [getattr(dtrees.mlflow, name) for name in dtrees.mlflow.__all__]
    found += [getattr(dtrees.plot, name) for name in dtrees.plot.__all__] + [Job, Search]
    for kind in list(filter(inspect.isclass, found)):
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            if not name.startswith("_") and method.__module__.startswith("dtrees."):
                found.append(method)
    return {f"{one.__module__.rpartition('.')[2]}.{one.__qualname__}": one for one in found}


PUBLIC = everything_public()
ESTIMATORS = [name for name, one in PUBLIC.items() if hasattr(one, "fit")]
EXAMPLES = [
    pytest.param(
        name, marks=[pytest.mark.slow] * bool(re.search("LocalCluster|mlflow", one.__doc__ or ""))
    )
    for name, one in PUBLIC.items()
]


def entries(public, section):
    parsed = NumpyDocString(inspect.cleandoc(public.__doc__))[section]
    return {one.name.lstrip("*"): one for one in parsed if "".join(one.desc).strip()}


def parameters_of(public):
    is_error = inspect.isclass(public) and issubclass(public, Exception)
    if is_error or public in (Job, Search):  # users never construct these
        return {}
    return {
        name: one for name, one in inspect.signature(public).parameters.items() if name != "self"
    }


def lacking_text(public):
    return parameters_of(public).keys() - entries(public, "Parameters").keys()


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_follows_the_signature(name):
    public = PUBLIC[name]
    assert not lacking_text(public), "add an entry to dtrees/estimators/glossary.py"
    described, parameters = entries(public, "Parameters"), parameters_of(public)
    assert list(described) == list(parameters)
    for one in parameters.values():
        default = described[one.name].type.partition(", default=")[2]
        assert default == ("" if one.default is one.empty else repr(one.default))
    parsed = NumpyDocString(inspect.cleandoc(public.__doc__))
    assert parsed["Summary"]
    assert parsed["Examples"]
    assert "$" not in public.__doc__
    if inspect.isfunction(public):
        assert bool(parsed["Returns"]) == (public.__annotations__["return"] is not None)


def test_a_parameter_without_text_is_found():
    class Learner(dtrees.RandomForestClassifier):
        """A new learner.

        $parameters
        """

        __module__ = "dtrees.estimators.learner"
        novelty: float = 0.5

    @documented
    def function(model, X, novelty=1):
        """A new function.

        $parameters
        """

    assert lacking_text(Learner) == lacking_text(function) == {"novelty"}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_choice_is_named(name):
    kind = PUBLIC[name]
    for parameter, entry in entries(kind, "Parameters").items():
        allowed = kind._allowed_values()[parameter].description
        assert set(re.findall(r'"(\w+)"', entry.type)) == set(re.findall(r"'(\w+)'", allowed))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_attributes_are_those_of_a_fit(name):
    model = PUBLIC[name](random_state=0)
    if "oob_score" in model.get_params():
        model.set_params(bootstrap=True, oob_score=True)
    if hasattr(model, "cost_complexity_pruning_path"):
        model.set_params(ccp_alpha="cv")
    y = [(1, 2.0), (0, 3.0)] * 20 if hasattr(model, "n_times") else [0, 0, 1, 1] * 10
    more = {"treatment": [0, 1, 1, 0, 1] * 8} if isinstance(model, dtrees.CausalForest) else {}
    model.fit(pd.DataFrame({"x": [0, 1, 2, 3] * 10}), y, **more)
    names = [*vars(model), *filter(functools.partial(hasattr, model), ["threshold_"])]
    fitted = {one for one in names if not one.startswith("_") and one.endswith("_")}
    assert entries(PUBLIC[name], "Attributes").keys() == fitted


def test_a_search_describes_its_fields():
    assert list(entries(Search, "Attributes")) == [one.name for one in dataclasses.fields(Search)]


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, 0)
    with dask.config.set(temporary_directory=str(tmp_path)):
        failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    plt.close("all")
    assert attempted
    assert not failed


def test_a_subclass_of_a_user_stays_as_written():
    class Shallow(dtrees.RandomForestClassifier):
        """It costs $parameters nothing."""

        note: str = "no parameter"

        def __init__(self, max_depth=2):
            super().__init__(max_depth=max_depth)

    class Plain(Shallow):
        pass

    assert Shallow.__doc__ == "It costs $parameters nothing."
    assert Plain().get_params() == {"max_depth": 2}


@pytest.mark.slow
def test_imports_without_docstrings():
    code = "from dtrees import *; assert RandomForestClassifier(7).n_estimators == 7"
    subprocess.run([sys.executable, "-OO", "-B", "-c", code], check=True)
