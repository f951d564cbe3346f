"""One module to a loss of boosting."""
