"""What makes a fit the same fit, and the names of folders and files that follow from it.

A family lists what shapes its trees, but for the seed and their number. This adds the rows. The
keys never change, as the trees that released versions wrote are found by these names.
"""

import hashlib
import json
from typing import Any

from dtrees.training.encoded import EncodedTable
from dtrees.tree import BAG_VERSION, KERNEL_VERSION

Identity = dict[str, Any]


def digest_of(identity: Identity) -> str:
    text = json.dumps(identity, sort_keys=True, default=lambda numbers: numbers.tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def of_trees(shape: Identity, table: EncodedTable) -> Identity:
    """For a checkpoint. Trees split codes, so they serve any rows that have the same codes."""
    categories = table.schema.layout.category_columns
    return shape | {"checksum": table.totals.checksum, "categories": categories}


def of_model(shape: Identity, table: EncodedTable) -> Identity:
    """For a store, which holds a whole model, and so also what the codes stand for."""
    schema = table.schema
    return shape | {
        "checksum": table.totals.checksum,
        "names": schema.names,
        "edges": hashlib.sha256(schema.edges.tobytes()).hexdigest(),
        "levels": {column: levels.codes for column, levels in schema.levels.items()},
        "labels": [part.labels.tolist() for part in table.target.parts],
        "targets": list(table.target.names),
        "versions": [BAG_VERSION, KERNEL_VERSION],
    }


def subfolder_for(parameters: dict[str, Any], table: EncodedTable) -> str:
    """Of a store, for a candidate or a fold. Fits that a store tells apart never share one."""
    partitions = table.lengths if parameters["strategy"] == "per_partition" else None
    return digest_of(of_model({"parameters": parameters, "partitions": partitions}, table))
