"""Comparing models and features: cross-validation, tuning and permutation importance."""
