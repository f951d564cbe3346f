"""Formulas as the nodes of an ONNX graph, with standard operators alone."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import warn
from dtrees.extras import import_extra
from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble
from dtrees.model.exports.onnx_trees import describe_trees, gathers_leaves
from dtrees.model.formulas import Features, Operand, Value, Writer

_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}
_OPERATORS |= {">": "Greater", ">=": "GreaterOrEqual", "=": "Equal"}  # the rest are in title case
_COLUMNS = np.array([1])


class _InMatrix(NamedTuple):
    """A column that gets a node of its own only if it is used alone."""

    matrix: str
    place: int
    width: int


class OnnxWriter(Writer):
    """A value's source is the name of a vector, or its place in a matrix."""

    def __init__(self, input_names: Iterable[str]) -> None:
        self._onnx, self._taken = import_extra("onnx", "export"), set(input_names)
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._columns: dict[_InMatrix, str] = {}

    def input(self, name: str, is_text: bool) -> Value:
        self._inputs.append(self._declared(name, (), object if is_text else float))
        return Value(self, name)

    def input_matrix(self, name: str, width: int) -> Features:
        self._inputs.append(self._declared(name, (width,), float))
        return self._columns_of(name, width).__getitem__

    def output(self, name: str, values: Value | list[Value]) -> None:
        if isinstance(values, Value):
            self._output(name, self._name_of(values), (), float)
        else:
            self._output(name, self._stacked(values), (len(values),), float)

    def output_labels(self, name: str, labels: Array, places: Value) -> None:
        labels = labels.astype({"U": object, "i": np.int64}.get(labels.dtype.kind, labels.dtype))
        self._output(name, self._add("Gather", labels, self._as_index(places)), (), labels.dtype)

    def finish(self, metadata: dict[str, str]) -> Any:
        """The `onnx.ModelProto`."""
        helper, ends = self._onnx.helper, (self._inputs, self._outputs)
        graph = helper.make_graph(self._needed_nodes(), "dtrees", *ends)
        used = {name for node in graph.node for name in node.input}
        graph.initializer.extend(one for one in self._constants if one.name in used)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=10, producer_name="dtrees"
        )
        helper.set_model_props(model, metadata)
        return model

    def apply(self, function: str, *operands: Operand) -> Value:
        return Value(self, self._add(_OPERATORS.get(function, function.title()), *operands))

    def select(self, cases: Sequence[tuple[Value, Operand]], otherwise: Operand) -> Value:
        result: Any = otherwise
        for condition, value in reversed(cases):
            result = Value(self, self._add("Where", condition, value, result))
        return result

    def look_up(self, value: Value, keys: Sequence[Any], table: Array) -> list[Value]:
        is_text = any(one.name == value.source and _is_text(one) for one in self._inputs)
        rows: dict[Any, int] = dict(
            zip(keys if is_text else map(float, keys), range(len(keys)), strict=True)
        )
        if rows.setdefault("" if is_text else np.nan, len(table)) != len(table):
            warn(
                f"Column {value.source!r} has a blank level, so ONNX takes a missing value for "
                "that. To tell them apart, name the level, and fit again."
            )
        as_tensor = self._onnx.numpy_helper.from_array
        places = self._add(
            "LabelEncoder",
            value,
            domain="ai.onnx.ml",
            keys_tensor=as_tensor(np.array([*rows], object if is_text else float)),
            values_tensor=as_tensor(np.array([*rows.values()], np.int64)),
            default_tensor=as_tensor(np.array([len(keys)], np.int64)),
        )
        table = np.vstack([table, np.full(table.shape[1], np.nan)])
        return self._columns_of(self._add("Gather", table, places), table.shape[1])

    def steps(self, value: Value, starts: Array, heights: Array) -> Value:
        """By bisection, so that its memory does not grow with the steps."""
        n_bits, place = len(starts).bit_length(), self.select([(value > 0, 0)], 0)
        padded = np.pad(starts, (1, 2**n_bits), constant_values=np.inf)
        for bit in reversed(range(n_bits)):
            start = Value(
                self, self._add("Gather", padded, self._as_index(later := place + 2**bit))
            )
            place = self.select([(value >= start, later)], place)
        padded = np.pad(heights, (0, 2**n_bits), "edge")
        return Value(self, self._add("Gather", padded, self._as_index(place)))

    def trees(self, model: Ensemble, columns: Features) -> list[Value]:
        attributes, leaf_values = describe_trees(model, self._onnx.numpy_helper.from_array)
        matrix = self._stacked([*map(columns, range(len(model.tree_schema.names)))])
        raw = self._add("TreeEnsemble", matrix, domain="ai.onnx.ml", **attributes)
        if gathers_leaves(model):
            by_tree = self._add("Gather", leaf_values, self._as_index(raw))
            raw = self._add("ReduceSum", by_tree, _COLUMNS, keepdims=0)
        raw = self._add("Add", self._add("Div", raw, model.divisor), model.baseline)
        return self._columns_of(raw, len(model.baseline))

    def _add(self, operator: str, *inputs: Operand | str | Array, **attributes: Any) -> str:
        """Add a node, and return the name of its result."""
        names, result = [*map(self._name_of, inputs)], self._unique(f"step {len(self._nodes)}")
        self._nodes.append(self._onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def _name_of(self, given: Operand | str | Array) -> str:
        source = given.source if isinstance(given, Value) else given
        if isinstance(source, _InMatrix):
            if source not in self._columns:
                place = np.array(source.place)
                self._columns[source] = self._add("Gather", source.matrix, place, axis=1)
            return self._columns[source]
        if isinstance(source, str):
            return source
        array = source if isinstance(source, np.ndarray) else np.array(source, float)
        name = self._unique(f"constant {len(self._constants)}")
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def _unique(self, name: str) -> str:
        """A user's column may have any name, such as that of a result."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _as_index(self, places: Value | str) -> str:
        return self._add("Cast", places, to=self._onnx.TensorProto.INT64)

    def _columns_of(self, matrix: str, width: int) -> list[Value]:
        return [Value(self, _InMatrix(matrix, place, width)) for place in range(width)]

    def _stacked(self, values: list[Value]) -> str:
        sources = [value.source for value in values]
        first = sources[0]
        if isinstance(first, _InMatrix) and sources == [
            first._replace(place=place) for place in range(first.width)
        ]:
            return first.matrix
        columns = [self._add("Unsqueeze", value, _COLUMNS) for value in values]
        return self._add("Concat", *columns, axis=1)

    def _output(self, name: str, result: str, widths: tuple[int, ...], dtype: Any) -> None:
        self._nodes.append(
            self._onnx.helper.make_node("Identity", [result], [name := self._unique(name)])
        )
        self._outputs.append(self._declared(name, widths, dtype))

    def _declared(self, name: str, widths: tuple[int, ...], dtype: Any) -> Any:
        kind = self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self._onnx.helper.make_tensor_value_info(name, kind, ["rows", *widths])

    def _needed_nodes(self) -> list[Any]:
        needed, nodes = {one.name for one in self._outputs}, []
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        return nodes[::-1]


def _is_text(declared: Any) -> bool:
    return declared.type.tensor_type.elem_type == import_extra("onnx", "export").TensorProto.STRING
