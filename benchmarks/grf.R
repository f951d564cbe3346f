# Fit grf's causal forest to the doubles in a folder, and write its results there.
suppressMessages(library(grf))
arguments <- commandArgs(TRUE)
folder <- arguments[1]
n_columns <- as.integer(arguments[2])
n_trees <- as.integer(arguments[3])

read <- function(name) {
  path <- file.path(folder, name)
  if (file.exists(path)) readBin(path, "double", file.size(path) / 8)
}
peak <- function() {
  1024 * as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE)))
}

X <- matrix(read("X"), ncol = n_columns)
y <- read("y")
treatment <- read("treatment")
invisible(causal_forest(X[1:500, ], y[1:500], treatment[1:500], num.trees = 10))
invisible(gc())
cat("5", file = "/proc/self/clear_refs")
before <- peak()
cat(before, "\n")
flush(stdout())
seconds <- system.time(
  forest <- causal_forest(X, y, treatment, clusters = read("groups"), num.trees = n_trees, seed = 0)
)[["elapsed"]]
costs <- c(seconds, peak() - before)
found <- predict(forest, matrix(read("new"), ncol = n_columns), estimate.variance = TRUE)
average <- if (nrow(X) < 50000) average_treatment_effect(forest) else c(NaN, NaN)
results <- c(costs, average, found$predictions, sqrt(found$variance.estimates))
writeBin(as.double(results), file.path(folder, "results"))
