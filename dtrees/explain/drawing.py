"""What all pictures share. Names are always drawn as plain text, never as formulas."""

from collections.abc import Iterable
from typing import Any

from dtrees.explain.wording import one_line
from dtrees.extras import import_extra

BLUE, ORANGE, GREY = "#2a78b8", "#e0812c", "#777777"
PLAIN = {"parse_math": False, "usetex": False}
_LABEL_WIDTH = 30


def axes(ax: Any, width: float = 6.4, height: float = 4.0) -> Any:
    """The user's, or those of a new or blank figure, which gets this size."""
    if ax is None:
        ax = import_extra("matplotlib.pyplot", "plot").figure(layout="constrained")
    if hasattr(ax, "set_size_inches"):
        ax.set_size_inches(width, height)
        ax = ax.add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def name_ticks(axis: Any, names: Iterable[object], **style: Any) -> None:
    labels = [one_line(name, _LABEL_WIDTH) for name in names]
    axis.set_ticks(range(len(labels)), labels, **PLAIN, **style)


def whole_ticks(axis: Any) -> None:
    axis.get_major_locator().set_params(integer=True)
