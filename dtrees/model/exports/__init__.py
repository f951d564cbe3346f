"""A model for other runtimes. They take a float64 matrix: see `docs/export.md`."""
