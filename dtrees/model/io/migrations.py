"""From what an earlier release stored to the current format, a version at a time."""

from collections.abc import Callable

from dtrees.model.io import container
from dtrees.model.io.container import Contents

# By the version that each one reads. It gets models, pickles and checkpoints alike.
MIGRATIONS: dict[int, Callable[[Contents], Contents]] = {}


def migrated(contents: Contents, subject: str) -> Contents:
    container.check_version(contents.metadata, subject)
    for version in range(contents.metadata["format_version"], container.FORMAT_VERSION):
        contents = MIGRATIONS[version](contents)
    return contents
