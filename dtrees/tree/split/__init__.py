"""The best split of one node, from its histograms."""
