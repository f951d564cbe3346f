"""Loads the kernels into the process from which `tests.workers` forks."""

import warnings

import dask

from tests.support import forest_for, labelled_table, shortcuts_for_small_tables

small_subtrees = dask.config.set({"dtrees.subtree-rows": 100})
with warnings.catch_warnings(action="ignore"), small_subtrees, shortcuts_for_small_tables():
    forest_for("two", 1, strategy="sharded", n_jobs=1).fit(labelled_table(), "y")
