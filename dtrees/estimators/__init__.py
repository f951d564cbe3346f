"""The scikit-learn face: parameters, their checks, and fitted attributes."""
