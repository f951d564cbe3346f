"""A fitted ensemble as plain arrays: prediction, scores and the file format."""
