"""Recognise a model's training rows by their checksum."""

from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.model.base import Model
from dtrees.runtime.runner import Runner
from dtrees.table.encode import block_checksum, block_content, encode_part
from dtrees.table.parts import Part
from dtrees.table.source import Source, source_changed
from dtrees.training.measuring import align
from dtrees.training.request import Request
from dtrees.training.surveying import possible_schemas
from dtrees.tree import BAG_VERSION, Block


class Likeness(Enum):
    SAME = auto()
    REARRANGED = auto()  # the same features and targets, with another order, weights or groups
    OTHER = auto()


class Marks(NamedTuple):
    """What a part is known by."""

    checksum: int
    content: int  # which ignores the order, weights and groups


def recognise(model: Model, source: Source, runner: Runner) -> tuple[Source, list[int]]:
    """The aligned source and its parts' checksums. It raises unless they have out-of-bag rows."""
    origin, runner = model.origin, runner.beside(source)
    require_bags(model)
    source = align(source, runner)
    if source.n_rows != origin.n_rows:
        raise _other_data(f"it has {source.n_rows:,} rows, and the fit had {origin.n_rows:,}")
    if likeness_of(model, marks := _read_marks(model, source, runner)) != Likeness.SAME:
        raise _other_data("its values, order, targets, weights or groups differ")
    return source, [one.checksum for one in marks]


def require_bags(model: Model) -> None:
    if not model.has_rows_out_of_bag:
        raise InputError("No row is out of bag without bootstrapping. Fit with bootstrap=True.")
    if model.origin.bag_version != BAG_VERSION:
        raise InputError("Another release of dtrees drew this model's bags. Fit it again.")


def is_training_data(model: Model, source: Source, runner: Runner) -> bool:
    """Whether an aligned source holds the rows of the fit, as the fit took them."""
    return compare(model, source, runner) == Likeness.SAME


def compare(model: Model, source: Source, runner: Runner) -> Likeness:
    """How an aligned source compares with the rows of the fit."""
    if source.n_rows != model.origin.n_rows:
        return Likeness.OTHER
    return likeness_of(model, _read_marks(model, source, runner.beside(source)))


def marks_of(block: Block, model: Model) -> Marks:
    return Marks(block_checksum(block), block_content(block, model.target.n_observed))


def likeness_of(model: Model, marks: list[Marks]) -> Likeness:
    """The marks are those of all parts of a table that is as long as the fit's."""
    if np.bitwise_xor.reduce([one.checksum for one in marks]) == model.origin.checksum:
        return Likeness.SAME
    content = sum(one.content for one in marks)
    return Likeness.REARRANGED if content and content == model.origin.content else Likeness.OTHER


def with_whole_schema(model: Any, request: Request, runner: Runner) -> Any:
    """Restore the unused edges and names that a stored model lacks, if these are its own rows."""
    source = align(request.source, runner.beside(request.source))
    if source.n_rows != model.origin.n_rows:
        return model
    for schema in possible_schemas(request._replace(source=source), runner):
        if np.array_equal(schema.edge_starts, model.schema.edge_starts):
            whole = replace(model, schema=model.schema.restored_from(schema))
            if (
                model.schema.equals(whole.schema)
                and compare(whole, source, runner) != Likeness.OTHER
            ):
                return whole
    return model


def checked_block(part: Part, model: Model, checksum: int) -> Block:
    """Encode a part that `recognise` has read, and check that it has not changed since."""
    block = encode_part(part, model.schema, model.target)
    if block_checksum(block) != checksum:
        raise source_changed(part.first_row)
    return block


def _read_marks(model: Model, source: Source, runner: Runner) -> list[Marks]:
    calls = source.calls(_marks_of_part, runner.share(model.without_bulk()))
    return runner.gather(calls, "Checking the rows")


def _other_data(reason: str) -> InputError:
    return InputError(
        f"Out-of-bag results exist only for the training data, and this is other data: {reason}. "
        "Pass the arguments that fit took, or use predict for new rows."
    )


def _marks_of_part(part: Part, model: Model) -> Marks:
    return marks_of(encode_part(part, model.schema, model.target), model)
