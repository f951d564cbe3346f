"""The fit of a forest, with one module to a strategy."""
