"""Sums that add up over blocks, and the metrics that follow from them."""
