"""What all plots share. A user's names are always drawn as plain text, never as formulas."""

import inspect
from collections.abc import Iterable, Sequence
from string import Template
from typing import TYPE_CHECKING, Any

from dtrees.estimators.glossary import Public, documented
from dtrees.explain.wording import one_line
from dtrees.extras import import_extra

if TYPE_CHECKING:  # Matplotlib is optional
    from matplotlib.axes import Axes as Axes
    from matplotlib.axis import Axis
    from matplotlib.lines import Line2D
else:
    Axes = Axis = Line2D = Any

BLUE, ORANGE, GREY = "#2a78b8", "#e0812c", "#777777"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}  # a legend's place
_LABEL_WIDTH = 30
_SECTIONS = "$parameters\n\nReturns\n-------\nmatplotlib.axes.Axes\n    The axes that it drew on."


def documented_plot(plot: Public) -> Public:
    """Complete the docstring of a function that returns its axes."""
    docstring = Template(inspect.cleandoc(plot.__doc__ or ""))
    plot.__doc__ = docstring.safe_substitute(parameters=_SECTIONS)
    return documented(plot)


def axes(ax: Any, width: float = 6.4, height: float = 4.0) -> Axes:
    """The axes to draw on. Given None or a blank figure, it makes axes of this size in inches."""
    if ax is None:
        ax = import_extra("matplotlib.pyplot", "plot").figure(layout="constrained")
    if isinstance(ax, import_extra("matplotlib.figure", "plot").Figure):
        ax.set_size_inches(width, height)
        ax = ax.add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def name_ticks(axis: Axis, names: Iterable[object], **style: Any) -> None:
    labels = [one_line(name, _LABEL_WIDTH) for name in names]
    axis.set_ticks(range(len(labels)), labels, **PLAIN, **style)


def name_lines(ax: Axes, lines: Sequence[Line2D], names: Iterable[object], **style: Any) -> None:
    # The space keeps Matplotlib from leaving out a name that starts with an underscore.
    labels = [f" {one_line(name, _LABEL_WIDTH)}" for name in names]
    for text in ax.legend(lines, labels, frameon=False, **style).get_texts():
        text.set(**PLAIN)
