"""Gradient boosting: rounds of trees, from the summed histograms of shards."""
