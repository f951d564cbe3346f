"""From what an earlier release stored to the current format, a version at a time."""

from collections.abc import Callable

from dtrees.io import container
from dtrees.io.container import Contents

# The values of a booster's later parameters that give the rules of version 1.
RELEASED = {"category_smoothing": 0.0, "hessian_factor": 2.0}


def _from_1(contents: Contents) -> Contents:
    if "schema" not in contents.metadata:  # a checkpoint
        return contents
    metadata = dict(contents.metadata)
    schema, marks = metadata["schema"], metadata.pop("gap_marks")
    levels = {column: one | {"rare_code": 0} for column, one in schema["levels"].items()}
    metadata |= {
        "schema": schema | {"levels": levels, "is_sparse": False},
        "target_kind": "values" if metadata["classes"] is None else "classes",
        "intervals": None,
        "spelling": {} if marks is None else {"missing": marks},
    }
    metadata["schema"]["selection"] = schema["selection"] | {"dates": {}}
    if "loss" in metadata:
        n_classes = len(metadata["classes"] or ())
        names = [name for name in RELEASED if n_classes or name != "hessian_factor"]
        metadata["parameters"] = metadata["parameters"] | {name: RELEASED[name] for name in names}
        of_loss = RELEASED["hessian_factor"] if n_classes > 2 else metadata["quantile"]
        metadata |= {"loss_parameter": of_loss, "offset": None}
    return Contents(metadata, contents.arrays)


def _from_2(contents: Contents) -> Contents:
    if "schema" not in contents.metadata:  # a checkpoint
        return contents
    schema = contents.metadata["schema"]
    all_named = {"n_unnamed": 0, "last_code": 1, "sketch": "", "spelt": None}
    levels = {column: one | all_named for column, one in schema["levels"].items()}
    schema = schema | {"levels": levels, "with_gaps": None}
    return Contents(contents.metadata | {"schema": schema}, contents.arrays)


# By the version that each one reads. It gets models, pickles and checkpoints alike.
MIGRATIONS: dict[int, Callable[[Contents], Contents]] = {1: _from_1, 2: _from_2}


def migrated(contents: Contents, subject: str) -> Contents:
    container.check_version(contents.metadata, subject)
    for version in range(contents.metadata["format_version"], container.FORMAT_VERSION):
        contents = MIGRATIONS[version](contents)
    return contents
