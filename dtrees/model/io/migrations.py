"""From what an earlier release stored to the current format, a version at a time."""

from collections.abc import Callable

from dtrees.model.io import container
from dtrees.model.io.container import Contents


def _from_1(contents: Contents) -> Contents:
    if "schema" not in contents.metadata:  # a checkpoint
        return contents
    metadata = dict(contents.metadata)
    schema, marks = metadata["schema"], metadata.pop("gap_marks")
    levels = {column: one | {"rare_code": 0} for column, one in schema["levels"].items()}
    metadata |= {
        "schema": schema | {"levels": levels},
        "target_kind": "values" if metadata["classes"] is None else "classes",
        "intervals": None,
        "spelling": {} if marks is None else {"missing": marks},
    }
    return Contents(metadata, contents.arrays)


# By the version that each one reads. It gets models, pickles and checkpoints alike.
MIGRATIONS: dict[int, Callable[[Contents], Contents]] = {1: _from_1}


def migrated(contents: Contents, subject: str) -> Contents:
    container.check_version(contents.metadata, subject)
    for version in range(contents.metadata["format_version"], container.FORMAT_VERSION):
        contents = MIGRATIONS[version](contents)
    return contents
