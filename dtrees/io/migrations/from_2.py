"""From format version 2 to 3."""

from typing import Any

from dtrees.model.contents import Contents


def migrate(contents: Contents) -> Contents:
    if "schema" not in contents.metadata:  # a checkpoint
        return contents
    schema = contents.metadata["schema"]
    all_named = {"n_unnamed": 0, "last_code": 1, "sketch": "", "spelt": None}
    levels = {column: one | all_named for column, one in schema["levels"].items()}
    schema = schema | {"levels": levels, "with_gaps": None}
    return Contents(_with_target_keys(contents.metadata) | {"schema": schema}, contents.arrays)


def _with_target_keys(target: dict[str, Any]) -> dict[str, Any]:
    """Without a `positive`, the second class is the positive one."""
    if "targets" in target:
        target = target | {"targets": list(map(_with_target_keys, target["targets"]))}
    return {"positive": None, "constant": None} | target
