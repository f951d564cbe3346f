"""A model for Treelite."""

import json
from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.extras import import_extra
from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble
from dtrees.model.exports.portable import (
    METADATA_KEY,
    Tests,
    description,
    refuse_offsets,
    statistics_of,
    tests_of,
)

_TASKS = {  # and postprocessors, by the link and by whether there are several raw scores
    ("identity", False): ("kRegressor", "identity"),
    ("identity", True): ("kMultiClf", "identity_multiclass"),
    ("log", False): ("kRegressor", "exponential"),
    ("logit", False): ("kBinaryClf", "sigmoid"),
    ("softmax", True): ("kMultiClf", "softmax"),
}


def build(model: Ensemble) -> Any:
    if model.target.calibration is not None:
        raise InputError("Treelite cannot calibrate probabilities, as this model does. Use ONNX.")
    if model.link not in {link for link, _ in _TASKS}:
        raise InputError("Treelite cannot solve for this model's effects. Use ONNX.")
    refuse_offsets(model)
    builder = _start(model)
    for index in range(model.trees.n_trees):
        view = model.view(index)
        builder.start_tree()
        # The first node that it is given becomes the root.
        _add_splits(builder, tests_of(view, model))
        outputs = _padded(view.leaf_outputs, model).tolist()
        for node, values in zip(view.leaves.tolist(), outputs, strict=True):
            builder.start_node(node)
            builder.leaf(values if len(values) > 1 else values[0])
            builder.sum_hess(view.weights[node])
            builder.end_node()
        builder.end_tree()
    return builder.commit()


def _padded(outputs: Array, model: Ensemble) -> Array:
    """Treelite gives each of several targets as many classes as the one with most."""
    widths = np.array([part.n_outputs for part in model.leaf_target.parts])
    is_used = (np.arange(widths.max()) < widths[:, None]).ravel()
    padded = np.zeros((len(outputs), len(is_used)))
    padded[:, is_used] = outputs
    return padded


def _start(model: Ensemble) -> Any:
    library = import_extra("treelite.model_builder", "export")
    n_trees, widths = model.trees.n_trees, [part.n_outputs for part in model.leaf_target.parts]
    n_classes = widths if widths[1:] else [len(model.baseline)]
    task, link = _TASKS[model.link, max(n_classes) > 1]
    turns = [-1] * n_trees if max(widths) > 1 else (np.arange(n_trees) % n_classes[0]).tolist()
    baseline = _padded(model.baseline[None], model)[0] if widths[1:] else model.baseline
    metadata = library.Metadata(
        num_feature=len(model.tree_schema.names),
        task_type=task,
        average_tree_output=model.divisor > 1,
        num_target=len(widths),
        num_class=n_classes,
        leaf_vector_shape=(len(widths), max(widths)),
    )
    described = json.loads(description(model))
    described["features"] += statistics_of(model)
    return library.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=metadata,
        tree_annotation=library.TreeAnnotation(n_trees, [-1 if widths[1:] else 0] * n_trees, turns),
        postprocessor=library.PostProcessorFunc(link),
        base_scores=baseline.tolist(),
        attributes={METADATA_KEY: described},
    )


def _add_splits(builder: Any, tests: Tests) -> None:
    for place, node in enumerate(tests.nodes.tolist()):
        shared = {
            "default_left": bool(tests.passes_missing[place]),
            "left_child_key": tests.if_passed[place],
            "right_child_key": tests.if_failed[place],
        }
        builder.start_node(node)
        if place in tests.members:
            levels = {"category_list": tests.members[place], "category_list_right_child": False}
            builder.categorical_test(tests.columns[place], **levels, **shared)
        else:
            builder.numerical_test(
                tests.columns[place], tests.thresholds[place], opname="<=", **shared
            )
        builder.end_node()
