"""A model for Treelite."""

import json
from typing import Any

import numpy as np

from dtrees.errors import import_extra
from dtrees.model.ensemble import Ensemble
from dtrees.model.exports.portable import METADATA_KEY, Tests, description, tests_of

_TASKS = {  # and postprocessors, by the link and by whether there are several raw scores
    ("identity", False): ("kRegressor", "identity"),
    ("identity", True): ("kMultiClf", "identity_multiclass"),
    ("log", False): ("kRegressor", "exponential"),
    ("logit", False): ("kBinaryClf", "sigmoid"),
    ("softmax", True): ("kMultiClf", "softmax"),
}


def build(model: Ensemble) -> Any:
    builder = _start(model)
    for index in range(model.trees.n_trees):
        view = model.view(index)
        builder.start_tree()
        # The first node that it is given becomes the root.
        _add_splits(builder, tests_of(view, model.schema))
        outputs = view.leaf_outputs.tolist()
        for node, values in zip(view.leaves.tolist(), outputs, strict=True):
            builder.start_node(node)
            builder.leaf(values if len(values) > 1 else values[0])
            builder.sum_hess(view.weights[node])
            builder.end_node()
        builder.end_tree()
    return builder.commit()


def _start(model: Ensemble) -> Any:
    library = import_extra("treelite.model_builder", "export")
    n_trees, n_outputs, width = (
        model.trees.n_trees,
        len(model.baseline),
        model.leaf_target.n_outputs,
    )
    task, link = _TASKS[model.link, n_outputs > 1]
    turns = [-1] * n_trees if width > 1 else (np.arange(n_trees) % n_outputs).tolist()
    metadata = library.Metadata(
        num_feature=len(model.schema.names),
        task_type=task,
        average_tree_output=model.divisor > 1,
        num_target=1,
        num_class=[n_outputs],
        leaf_vector_shape=(1, width),
    )
    return library.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=metadata,
        tree_annotation=library.TreeAnnotation(n_trees, [0] * n_trees, turns),
        postprocessor=library.PostProcessorFunc(link),
        base_scores=model.baseline.tolist(),
        attributes={METADATA_KEY: json.loads(description(model))},
    )


def _add_splits(builder: Any, tests: Tests) -> None:
    for place, node in enumerate(tests.nodes.tolist()):
        shared = {
            "default_left": bool(tests.passes_gaps[place]),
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
