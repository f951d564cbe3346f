"""From format version 1 to 2."""

from dtrees.model.contents import Contents


def migrate(contents: Contents) -> Contents:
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
        metadata["parameters"] = metadata["parameters"] | {"category_smoothing": 0.0}
        metadata |= {"loss_parameter": metadata["quantile"], "offset": None}
    return Contents(metadata, contents.arrays)
