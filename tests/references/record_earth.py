"""Record what R's `earth` scores, so that tests need no R. It needs `Rscript` with that package.

Run it from the top folder: python -m tests.references.record_earth
"""

import json
import subprocess
import tempfile

from tests.references.mars_tables import RECORD, TABLES, halves

PROGRAM = """
suppressMessages(library(earth))
cat(format(packageVersion("earth")), "\\n")
for (name in commandArgs(TRUE)) for (degree in 1:2) {
  train <- read.csv(paste0(name, "-train.csv"), stringsAsFactors = TRUE)
  test <- read.csv(paste0(name, "-test.csv"), stringsAsFactors = TRUE)
  model <- earth(y ~ ., train, degree = degree)
  r2 <- 1 - sum((test$y - predict(model, test))^2) / sum((test$y - mean(test$y))^2)
  cat(name, degree, r2, model$gcv, length(model$selected.terms), "\\n")
}
"""


def record():
    with tempfile.TemporaryDirectory() as folder:
        for name in TABLES:
            for role, half in zip(("train", "test"), halves(name), strict=True):
                half.to_csv(f"{folder}/{name}-{role}.csv", index=False)
        with open(f"{folder}/fit.R", "w") as file:
            file.write(PROGRAM)
        printed = subprocess.check_output(["Rscript", "fit.R", *TABLES], cwd=folder, text=True)
    version, *lines = printed.splitlines()
    tables = {name: {} for name in TABLES}
    for name, degree, r2, gcv, n_terms in map(str.split, lines):
        tables[name][degree] = {"r2": float(r2), "gcv": float(gcv), "terms": int(n_terms)}
    return {"version": version.strip(), "tables": tables}


if __name__ == "__main__":
    RECORD.write_text(json.dumps(record(), indent=1) + "\n")
