"""One module to a kind of target."""
