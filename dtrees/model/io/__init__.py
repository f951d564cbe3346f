"""A model in a file."""
