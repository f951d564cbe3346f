"""A model for other runtimes and for databases: see `docs/export.md`."""
