"""Codes to one tree. NumPy and Numba only."""
