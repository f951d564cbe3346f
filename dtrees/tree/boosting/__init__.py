"""The kernels of gradient boosting. They share the split scan and the walk with forests."""
