"""A model's scores, out of bag or on other rows."""
