"""Record what Weka's J48 and partykit's ctree make of some tables, in `trees.json`.

It needs Debian's `weka` and `r-cran-partykit`. Run `python -m tests.references.record_trees`.
"""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from tests.references.tree_tables import CLASSES, VALUES, fingerprint, table_named

J48 = ["java", "-cp", "/usr/share/java/weka.jar", "weka.classifiers.trees.J48", "-S", "-no-cv"]
_CTREE = """
suppressMessages(library(partykit))
for (path in commandArgs(TRUE)) {
  tree <- ctree(y ~ ., read.csv(path, stringsAsFactors = TRUE))
  cat(format(info_node(node_party(tree))$p.value, digits = 12), predict(tree, type = "node"), "\\n")
}
"""


def write_arff(table, path):
    lines = ["@relation rows"]
    for name, column in table.items():
        is_number = pd.api.types.is_numeric_dtype(column)
        kind = "numeric" if is_number else f"{{{','.join(sorted(column.unique()))}}}"
        lines.append(f"@attribute {name} {kind}")
    Path(path).write_text("\n".join([*lines, "@data", table.to_csv(header=False, index=False)]))


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def j48(table, folder):
    write_arff(table, Path(folder, "rows.arff"))
    printed = output_of(*J48, "-t", Path(folder, "rows.arff"))
    leaves = re.findall(r": \S+ \(([\d.]+)(?:/([\d.]+))?\)", printed)
    return {
        "root": re.search(r"-{10,}\s+(\S+)", printed)[1],
        "leaves": " ".join(map(str, sorted(int(float(size)) for size, _ in leaves if float(size)))),
        "errors": int(sum(float(errors or 0) for _, errors in leaves)),
    }


def ctrees(names, folder):
    for name in names:
        table_named(name).to_csv(Path(folder, name), index=False)
    printed = output_of("Rscript", "-e", _CTREE, *(Path(folder, name) for name in names))
    for name, (p, *leaves) in zip(names, map(str.split, printed.splitlines()), strict=True):
        yield name, {"p": float(p), "n_leaves": len(set(leaves)), "parts": fingerprint(leaves)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        answers = {
            "j48": {name: j48(table_named(name), folder) for name in CLASSES},
            "ctree": dict(ctrees(CLASSES + VALUES, folder)),
        }
    Path(__file__).with_name("trees.json").write_text(json.dumps(answers, indent=1) + "\n")
