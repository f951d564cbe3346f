"""A forest's lower nodes, searched in 32 bits and only as finely as their size deserves."""
