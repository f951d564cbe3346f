"""Users' files, of any format, as one Dask DataFrame."""
