"""The losses of boosting, one to a module."""
