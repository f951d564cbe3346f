"""From format version 1 to 2."""

from dtrees.model.contents import Contents

# The values of a booster's later parameters that give the rules of version 1.
RELEASED = {"category_smoothing": 0.0, "hessian_factor": 2.0}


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
        n_classes = len(metadata["classes"] or ())
        names = [name for name in RELEASED if n_classes or name != "hessian_factor"]
        metadata["parameters"] = metadata["parameters"] | {name: RELEASED[name] for name in names}
        of_loss = RELEASED["hessian_factor"] if n_classes > 2 else metadata["quantile"]
        metadata |= {"loss_parameter": of_loss, "offset": None}
    return Contents(metadata, contents.arrays)
