"""An ONNX graph, to which a model adds its nodes."""

from typing import Any

import numpy as np

from dtrees.extras import import_extra
from dtrees.kernels import Array


class Graph:
    """Nodes in the order in which they run. The input is the float64 matrix `X`."""

    def __init__(self) -> None:
        self.onnx = import_extra("onnx", "export")
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, operator: str, *inputs: str | Array | float, **attributes: Any) -> str:
        """Add a node and return the name of its result. An input is such a name, or a constant."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        result = f"step{len(self._nodes)}"
        self._nodes.append(self.onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def finish(self, n_features: int, output: str, n_outputs: int, metadata: dict[str, str]) -> Any:
        """The `onnx.ModelProto` whose output is the result of the last node."""
        helper = self.onnx.helper
        self._nodes[-1].output[0] = output

        def matrix(name: str, width: int) -> list[Any]:
            double = self.onnx.TensorProto.DOUBLE
            return [helper.make_tensor_value_info(name, double, ["rows", width])]

        ends = matrix("X", n_features), matrix(output, n_outputs)
        graph = helper.make_graph(self._nodes, "dtrees", *ends, self._constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=10, producer_name="dtrees"
        )
        helper.set_model_props(model, metadata)
        return model

    def _constant(self, value: Array | float) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(self.onnx.numpy_helper.from_array(np.asarray(value), name))
        return name
