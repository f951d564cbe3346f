"""Users' files, Parquet or delimited text, as one Dask DataFrame."""
