"""The formats other than delimited text, and how a file's format is known."""
