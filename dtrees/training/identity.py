"""What makes a fit the same fit. Its digest names a checkpoint's folder and a store's pieces.

A family lists all that shapes its trees, except the seed and their number, and this adds the rows
and the meaning of their codes. A change of any key needs a migration, or finished trees are lost.
"""

import hashlib
from typing import Any

from dtrees.io.container import digest_of
from dtrees.io.migrations.finished_trees import FIRST_VERSIONS
from dtrees.training.encoded import EncodedTable
from dtrees.tree import BAG_VERSION, KERNEL_VERSION

Identity = dict[str, Any]


def identity_of(parameters: Identity, table: EncodedTable) -> Identity:
    schema = table.schema
    return parameters | {
        "checksum": table.totals.checksum,
        "names": schema.names,
        "edges": hashlib.sha256(schema.edges.tobytes()).hexdigest(),
        "levels": {column: levels.codes for column, levels in schema.levels.items()},
        "categories": schema.layout.category_columns,
        "labels": [part.labels.tolist() for part in table.target.parts],
        "targets": list(table.target.names),
        "versions": [BAG_VERSION, KERNEL_VERSION],
    }


def unless_default(pairs: dict[str, tuple[Any, Any]]) -> Identity:
    """Of pairs of a value and its default, the values that differ.

    A new parameter thus leaves the identities of the fits that do not use it as they were.
    """
    return {name: value for name, (value, default) in pairs.items() if value != default}


def subfolder_for(parameters: dict[str, Any], table: EncodedTable) -> str:
    """The name of a candidate's or a fold's own store, from its estimator's parameters."""
    partitions = table.lengths if parameters["strategy"] == "per_partition" else None
    identity = identity_of({"parameters": parameters, "partitions": partitions}, table)
    # These names are stored, so they must not change. The store itself checks these two keys.
    del identity["categories"]
    return digest_of(identity | FIRST_VERSIONS)
