"""From format version 2 to 3."""

from dtrees.io.container import Contents


def migrate(contents: Contents) -> Contents:
    if "schema" not in contents.metadata:  # a checkpoint
        return contents
    schema = contents.metadata["schema"]
    all_named = {"n_unnamed": 0, "last_code": 1, "sketch": "", "spelt": None}
    levels = {column: one | all_named for column, one in schema["levels"].items()}
    schema = schema | {"levels": levels, "with_gaps": None}
    return Contents(contents.metadata | {"schema": schema}, contents.arrays)
