"""Loads the kernels into the process from which `tests.workers` forks."""

import warnings

import dask

from tests.support import forest_for, labelled_table

with warnings.catch_warnings(action="ignore"), dask.config.set({"dtrees.subtree-rows": 100}):
    forest_for("two", 1, strategy="sharded", n_jobs=1).fit(labelled_table(), "y")
