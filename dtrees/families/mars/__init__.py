"""The fit of MARS (Friedman, 1991): sums over the rows, and least squares on those."""
