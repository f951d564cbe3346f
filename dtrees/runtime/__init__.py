"""Run function calls on threads or on a Dask cluster. Nothing here knows about trees."""
