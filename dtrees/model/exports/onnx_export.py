"""Any model for ONNX: the nodes of its family, and then its link function."""

from typing import Any

import numpy as np

from dtrees.model.base import Model
from dtrees.model.exports.portable import METADATA_KEY, description
from dtrees.model.onnx_graph import Graph

_INVERSE_LINKS = {"identity": None, "log": "Exp", "logit": "Softmax", "softmax": "Softmax"}


def build(model: Model) -> Any:
    graph, target = Graph(), model.target
    metadata = {METADATA_KEY: description(model)}
    raw = model.add_to_onnx(graph)
    if model.link == "logit":  # the first class's raw score is 0
        raw = graph.add("Mul", raw, np.array([0.0, 1.0][-target.n_outputs :]))
    if operator := _INVERSE_LINKS[model.link]:
        graph.add(operator, raw)
    return graph.finish(len(model.schema.names), target.output_name, target.n_outputs, metadata)
