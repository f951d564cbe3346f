"""From what an earlier release stored to the current format, a version at a time."""

from collections.abc import Callable

from dtrees.io import container
from dtrees.io.migrations import from_1, from_2, from_3
from dtrees.model.contents import Contents

# By the version that each one reads. It gets models, pickles and checkpoints alike.
MIGRATIONS: dict[int, Callable[[Contents], Contents]] = {
    1: from_1.migrate,
    2: from_2.migrate,
    3: from_3.migrate,
}


def migrated(contents: Contents, subject: str) -> Contents:
    container.check_version(contents.metadata, subject)
    for version in range(contents.metadata["format_version"], container.FORMAT_VERSION):
        contents = MIGRATIONS[version](contents)
    return contents
