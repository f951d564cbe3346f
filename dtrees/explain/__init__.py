"""A fitted model for people: rules, pictures, attributions and the report."""
