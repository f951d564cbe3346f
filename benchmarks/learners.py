"""The classic learners: held-out scores, speed beside their originals, and 20 million rows.

`python -m benchmarks.learners scores|speed|large`. Speed needs Debian's `weka`, `r-cran-partykit`
and `r-cran-earth`, and the package `CHAID`. Reading the table is not timed.
"""

import re
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd

import dtrees
from benchmarks.cluster_gauges import local_cluster
from tests.references.record_trees import J48, write_arff
from tests.references.tree_tables import adult, california, made_up

N_ROWS, MOST_SECONDS = 1_000_000, 50
_R = """suppressMessages(library({})); rows <- read.csv("{}", stringsAsFactors = TRUE)
cat("start\\n"); flush(stdout()); cat("seconds", system.time({})[3], "\\n")"""
_CHAID = """import time, pandas as pd, CHAID
rows = pd.read_csv("{}")
kinds = {{name: "ordinal" if name[0] == "x" else "nominal" for name in rows.columns[:-1]}}
print("start", flush=True); start = time.perf_counter()
rows = rows.assign(**{{name: pd.qcut(rows[name], 10, False) for name in kinds if name[0] == "x"}})
limits = dict(max_depth=3, min_parent_node_size=100, min_child_node_size=50)
CHAID.Tree.from_pandas_df(rows, kinds, "y", **limits).build_tree()
print("seconds", time.perf_counter() - start)"""


def learners():
    """Each with its original, and whether its target is a class."""
    return {
        "ID3": (dtrees.ID3Classifier(), "j48", True),
        "C4.5": (dtrees.C45Classifier(), "j48", True),
        "CHAID": (dtrees.CHAIDClassifier(), "chaid", True),
        "Conditional tree": (dtrees.ConditionalTreeClassifier(), "ctree", True),
        "MARS": (dtrees.MARSRegressor(), "earth 1", False),
        "MARS of degree 2": (dtrees.MARSRegressor(max_degree=2), "earth 2", False),
    }


def rows_of(n_rows, has_classes, seed=0):
    table = made_up(n_rows, seed)
    table = table.astype({name: "category" for name in table if name[0] == "c"})
    labels = pd.Categorical.from_codes((table["y"] > 1).astype(int), ["low", "high"])
    return table.assign(y=labels) if has_classes else table


def seconds_of(model, table):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        model.fit(table, "y")
        times.append(time.perf_counter() - start)
    return np.median(times)


def original_seconds(name, table, path):
    """A lower bound, if it is stopped. Also whether it finished."""
    reading = 0.0
    if name == "j48":
        write_arff(table, path := path.with_suffix(".arff"))
        java, start = ["java", "-Xmx8g", *J48[1:3]], time.perf_counter()
        subprocess.run([*java, "weka.core.Instances", path], capture_output=True, check=True)
        reading, command = time.perf_counter() - start, [*java, *J48[3:], "-t", path]
    else:
        table.to_csv(path, index=False)
        call = f"earth(y ~ ., rows, degree = {name[-1]})"
        library, call = ("partykit", "ctree(y ~ ., rows)") if name == "ctree" else ("earth", call)
        command = ["Rscript", "-e", _R.format(library, path, call)]
        command = [sys.executable, "-c", _CHAID.format(path)] if name == "chaid" else command
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        if name != "j48":
            process.stdout.readline()
        try:
            printed = process.communicate(timeout=MOST_SECONDS + reading)[0]
        except subprocess.TimeoutExpired:
            process.kill()
            return MOST_SECONDS, False
    return float(re.search(r"(?:^seconds|build model:) ([\d.]+)", printed, re.MULTILINE)[1]), True


def speed():
    originals = {}
    for name, (model, original, has_classes) in learners().items():
        table = rows_of(N_ROWS, has_classes)
        tenth, whole = seconds_of(model, table[: N_ROWS // 10]), seconds_of(model, table)
        if original not in originals:
            with tempfile.TemporaryDirectory() as folder:
                originals[original] = original_seconds(original, table, Path(folder, "rows.csv"))
        theirs, finished = originals[original]
        over = "" if finished else "over "
        ratios = f"{over}{theirs / whole:.1f} | {whole / tenth:.1f}"
        print(f"| {name} | {whole:.2f} s | {over}{theirs:.1f} s | {ratios} |", flush=True)


def large():
    with local_cluster(3, "2GiB") as client, tempfile.TemporaryDirectory() as folder:
        dd.from_map(_partition, range(40), meta=_partition(0)[:0]).to_parquet(folder)
        for name, (model, _, has_classes) in learners().items():
            table = dd.read_parquet(folder)
            table = table.assign(y=table["y"] > 1) if has_classes else table
            raised = {"ID3": {"min_samples_split": 1000}, "C4.5": {"min_samples_leaf": 200}}
            start, workers = time.perf_counter(), set(client.cluster.scheduler.workers)
            model.set_params(**raised.get(name, {})).fit(table, "y")
            assert set(client.cluster.scheduler.workers) == workers, "a worker was lost"
            held_out = rows_of(100_000, False, 99)
            score = model.score(held_out, held_out["y"] > 1 if has_classes else "y")
            seconds = time.perf_counter() - start
            print(f"| {name} | {model.strategy_} | {seconds:.0f} s | {score:.3f} |", flush=True)


def _partition(seed):
    return rows_of(500_000, False, seed)


def scores():
    houses = california().sample(frac=1, random_state=0)
    tasks = {
        "Classifier": (adult(), adult("adult.test")),
        "Regressor": (houses[len(houses) // 5 :], houses[: len(houses) // 5]),
    }
    families = ["GradientBoosting", "RandomForest", "DecisionTree", "ConditionalTree"]
    for family in [*families, "CHAID", "C45", "ID3", "MARS"]:
        cells = []
        for task, (train, test) in tasks.items():
            if not hasattr(dtrees, family + task):
                cells.append("")
                continue
            options = {"ccp_alpha": "cv"} if family == "DecisionTree" else {}
            model = getattr(dtrees, family + task)(random_state=0, **options).fit(train, "y")
            size = f" ({model.get_n_leaves():,} leaves)" if hasattr(model, "get_n_leaves") else ""
            cells.append(f"{model.score(test, 'y'):.3f}{size}")
        print(f"| `{family}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", dtrees.DataWarning)
    {"scores": scores, "speed": speed, "large": large}[sys.argv[1]]()
