"""The attributes of an estimator that an earlier release pickled."""

from typing import Any

from dtrees.io.storage import as_url
from dtrees.redaction import has_password, is_signed, redacted


def migrated_state(state: dict[str, Any]) -> dict[str, Any]:
    """The state without credentials, and without fitted attributes that are out of date."""
    metadata = state["_fit"][0] if "_fit" in state else {}
    store = metadata.get("store", {})
    for place, name in (state, "checkpoint"), (state, "store"), (store, "folder"):
        if has_password(url := as_url(place.get(name))) or is_signed(url):
            place[name] = redacted(url)
    if metadata and metadata["format_version"] < 3:  # it did not name the positive class
        state.pop("oob_report_", None)
    if "learning_rate" in state:
        state = {"category_smoothing": 0.0} | state  # version 1 shrank no levels
        state.pop("hessian_factor", None)
    return state
