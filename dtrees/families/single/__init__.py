"""The fit of one tree, and its pruning."""
