"""The coordinator: it takes a table through the stages of a fit, on threads or on a cluster."""
