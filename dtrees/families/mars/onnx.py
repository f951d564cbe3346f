"""A spline for ONNX, in plain arithmetic. Each step handles one factor of every term."""

import itertools
from typing import Any

import numpy as np

from dtrees.extras import import_extra
from dtrees.families.mars.model import Spline
from dtrees.families.mars.terms import FALLING, IS_MISSING, LARGEST, LEVEL, LINEAR, RISING, Factor
from dtrees.model.exports.onnx_export import assemble

_ONE = Factor(0, -1, 0.0)  # pads the terms of fewer factors


class _Steps:
    def __init__(self, helper: Any) -> None:
        self.nodes, self.constants, self._helper = list[Any](), dict[str, Any](), helper

    def __call__(self, operator: str, *inputs: Any, **options: Any) -> str:
        """The name of the result. An input is such a name, or a constant."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        result = f"step{len(self.nodes)}"
        self.nodes.append(self._helper.make_node(operator, names, [result], **options))
        return result

    def _constant(self, value: Any) -> str:
        self.constants[name := f"constant{len(self.constants)}"] = np.asarray(value)
        return name


def build(model: Spline) -> Any:
    step = _Steps(import_extra("onnx", "export").helper)
    terms = [term or (_ONE,) for term in model.terms.each()]
    product, *others = (
        _factors(step, model, factors) for factors in itertools.zip_longest(*terms, fillvalue=_ONE)
    )
    for other in others:
        product = step("Mul", product, other)
    raw = step("MatMul", product, model.coefficients.T)
    if model.link == "logit":  # the first class's raw score is 0
        raw = step("Mul", raw, [0.0, 1.0][-model.target.n_outputs :])
    if model.link != "identity":
        step("Softmax", raw)
    return assemble(model, step.nodes, step.constants)


def _factors(step: _Steps, model: Spline, factors: tuple[Factor, ...]) -> str:
    """[row, term]."""
    columns, kinds, knots = map(np.array, zip(*factors, strict=True))
    values = step("Gather", "X", columns.astype(np.int64), axis=1)

    slopes = 1.0 * np.isin(kinds, (LINEAR, RISING)) - (kinds == FALLING)
    floors = np.where(kinds == LINEAR, -np.inf, 1.0 * (kinds == _ONE.kind))
    hinges = step("Max", step("Mul", step("Sub", values, knots), slopes), floors)
    is_level = step("And", step("Equal", values, knots), kinds == LEVEL)

    # As in the export of trees, a number outside those of the levels is a gap.
    has_levels = np.isin(columns, list(model.schema.levels))
    lowest = np.where(has_levels, 1.0, -LARGEST)
    highest = np.where(has_levels, model.schema.layout.n_codes[columns] - 1.0, LARGEST)
    is_known = step(
        "And", step("GreaterOrEqual", values, lowest), step("LessOrEqual", values, highest)
    )
    on_missing = 1.0 * np.isin(kinds, (IS_MISSING, _ONE.kind))
    return step("Where", is_known, step("Where", is_level, 1.0, hinges), on_missing)
