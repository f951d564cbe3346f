"""A fit as stored keys, and back. These are the keys that all families share.

No key is taken from the name of a field, so those are free to change. `docs/model-format.md`
describes the keys. To change one, raise `FORMAT_VERSION` and add a migration.
"""

import contextlib
from collections.abc import Iterator

import numpy as np

import dtrees
from dtrees.errors import InputError
from dtrees.io import container
from dtrees.io.intervals import pack_intervals, unpack_intervals
from dtrees.io.migrations import migrated
from dtrees.io.schema import pack_schema, unpack_schema
from dtrees.model.base import Model
from dtrees.model.contents import Contents, Keys, require
from dtrees.model.fitted import Fit
from dtrees.model.intervals import ConformalIntervals
from dtrees.model.origin import Origin
from dtrees.model.profile import Profile
from dtrees.table.survey.advice import without_levels
from dtrees.tree import Sampling

_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError)
_FIT = Keys(
    strategy="strategy",
    report="report",
    parameters="parameters",
    attributes="attributes",
    warnings="warnings",
    read_options="read_options",
)
_ORIGIN = Keys(
    seed="seed",
    n_rows="n_rows",
    checksum="checksum",
    sampling="sampling",
    target_name="target",
    bag_version="bag_version",
    kernel_version="kernel_version",
)
_SAMPLING = Keys(
    bootstrap="bootstrap", rate="rate", unit="unit", group_rate="group_rate", n_folds="n_folds"
)


def pack(fit: Fit, estimator: str | None = None) -> Contents:
    """The contents of a file, which names the estimator's class, or of a pickle."""
    model, sampling = fit.model, fit.model.origin.sampling
    schema = model.thinned_schema()
    metadata = _FIT.pack(fit) | {
        "format_version": container.FORMAT_VERSION,
        "saved_by": dtrees.__version__,
        "kind": model.kind,
        "origin": _ORIGIN.pack(model.origin) | {"sampling": _SAMPLING.pack(sampling)},
        "warnings": without_levels(fit.warnings, model.schema, schema),
    }
    if estimator:
        metadata["estimator"] = estimator
    shared = Contents(metadata, {"class_weights": sampling.class_weights})
    shared.metadata["origin"]["content"] = model.origin.content
    if fit.profile is not None:
        shared |= fit.profile.pack()
    if isinstance(model.intervals, ConformalIntervals):
        shared |= pack_intervals(model.intervals)
    return shared | pack_schema(schema) | model.pack()


def unpack(contents: Contents, model_type: type[Model], subject: str) -> Fit:
    """The fit in contents of any released version. Errors call them `subject`."""
    with reporting_damage(subject):
        stored = migrated(contents, subject)
        require(stored.metadata["kind"] == model_type.kind)
        model = model_type.unpack(stored, unpack_schema(stored), _unpack_origin(stored))
        require(len(model.origin.sampling.class_weights) in (0, len(model.target.labels)))
        if intervals := unpack_intervals(stored, model.schema, model.origin):
            model = model.replaced(intervals=intervals)
        profile = Profile.unpack(stored, model.schema)
        return Fit(model, **_FIT.unpack(stored.metadata), profile=profile)


@contextlib.contextmanager
def reporting_damage(subject: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise container.damaged(subject) from error


def _unpack_origin(stored: Contents) -> Origin:
    origin, class_weights = stored.metadata["origin"], stored.array("class_weights", np.float64)
    sampling = Sampling(**_SAMPLING.unpack(origin["sampling"]), class_weights=class_weights)
    return Origin(
        **_ORIGIN.unpack(origin | {"sampling": sampling}), content=origin.get("content", 0)
    )
