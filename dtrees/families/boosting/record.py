"""What a fit records of the values that it chose, for its user and for a warm start."""

from dataclasses import replace
from typing import Any, cast

from dtrees.errors import InputError
from dtrees.families.boosting.model import Boosted
from dtrees.families.boosting.settings import UNSEARCHED, BoostSettings
from dtrees.model.fitted import Fit


def record_of(settings: BoostSettings) -> dict[str, Any]:
    values = {name: getattr(settings, name) for name in settings.automatic}
    if settings.category_statistics == "auto":
        values["category_statistics"] = bool(settings.sources)
    return {"chosen": values, "unused": list(settings.unused)}


def chosen_by(fit: Fit) -> dict[str, Any]:
    """The value of each parameter that was left at "auto"."""
    values = dict(fit.attributes.get("chosen", {}))
    return (
        values | {"n_estimators": fit.attributes["n_iter_"]} if "n_estimators" in values else values
    )


def as_earlier(settings: BoostSettings, earlier: Fit) -> BoostSettings:
    """In a warm start, "auto" means what the last fit took. Its trees need its statistics."""
    model, taken = (
        cast(Boosted, earlier.model),
        UNSEARCHED | earlier.parameters | chosen_by(earlier),
    )
    values = {name: taken[name] for name in settings.automatic}
    if "n_estimators" in values:
        values["n_estimators"] = model.n_rounds
    sources = tuple(one.places.columns for one in model.statistics.lookups)
    asked = settings.category_statistics
    if asked not in ("auto", bool(sources), earlier.parameters.get("category_statistics")):
        raise InputError(
            "category_statistics has changed, and the trees that warm_start keeps need the columns "
            "that they had. Set it to 'auto', or set warm_start=False to start again."
        )
    unused = tuple(earlier.attributes.get("unused", ()))
    return replace(settings, sources=sources, unused=unused, **values)
