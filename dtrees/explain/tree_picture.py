"""One tree as a picture. It grows from left to right, so that long names have room."""

import textwrap
from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.explain.captions import Caption, Names, TreeOutline
from dtrees.explain.drawing import GREY, PLAIN, Axes, axes, documented_plot
from dtrees.explain.wording import one_line
from dtrees.extras import import_extra
from dtrees.kernels import Array
from dtrees.messages import quantity

_MOST_LEAVES = 256
_MOST_LEVELS, _LINE_WIDTH = 3, 28
_FONT_POINTS, _COLUMN_INCHES, _LINE_INCHES, _TITLE_INCHES = 9.0, 2.4, 0.135, 0.9
_MOST_KEYS = 10


@documented_plot
def tree(
    model: Any,
    tree: int = 0,
    *,
    max_depth: int | None = 3,
    ax: Axes | None = None,
    feature_names: Names = None,
    class_names: Names = None,
    details: bool = False,
) -> Axes:
    """Draw one tree, of at most 256 leaves.

    Each box has the rule that leads to it, and its prediction. A dashed box hides more.

    $parameters

    $example_with_classes
    >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
    >>> len(dtrees.plot.tree(model).texts)
    3
    """
    outline = TreeOutline(Fitted(model), tree, feature_names, class_names)
    captions, n_rows = [], 0
    for caption in outline.captions(max_depth, _MOST_LEVELS):
        captions.append(caption)
        if (n_rows := n_rows + (caption.feature is None)) > _MOST_LEAVES:
            raise InputError(
                f"A picture has room for {_MOST_LEAVES} leaves, and this tree has more. "
                "Lower max_depth, or use export_graphviz."
            )
    parents = outline.view.heads
    rows, n_columns = _rows(captions, parents), 1 + max(one.depth for one in captions)
    texts = [_lines(outline, caption, details) for caption in captions]
    row_inches = _LINE_INCHES * (max(map(len, texts)) + 1.5)
    ax = axes(ax, _COLUMN_INCHES * max(n_columns, 2), row_inches * n_rows + _TITLE_INCHES)
    ax.set(xlim=(-0.5, n_columns - 0.5), ylim=(n_rows - 0.5, -0.5))
    ax.set_axis_off()
    width, height = np.multiply(ax.get_position().size, ax.figure.bbox.size) / ax.figure.dpi
    room = min(width / n_columns / _COLUMN_INCHES, height / n_rows / row_inches)
    size = _FONT_POINTS * min(1.0, 1.15 * room)

    values = outline.view.values[[caption.node for caption in captions]]
    values = values if outline.classes else values[:, :1]  # multi-output is shaded by the first
    for caption, lines, colour in zip(captions, texts, _colours(values), strict=True):
        x, y = caption.depth, rows[caption.node]
        if caption.depth:
            corners = [x - 1, x - 0.5, x - 0.5, x], [rows[parents[caption.node]]] * 2 + [y] * 2
            ax.plot(*corners, color=GREY, linewidth=0.8)
        box = {"boxstyle": "round,pad=0.35", "fc": colour, "ec": GREY, "lw": 0.6}
        box["ls"] = "--" if caption.n_hidden else "-"
        text = ax.text(x, y, "\n".join(lines), size=size, bbox=box, **PLAIN)
        text.set(ha="center", va="center", linespacing=1.05)
    _add_legend(ax, outline, values)
    return ax


def _lines(outline: TreeOutline, caption: Caption, details: bool) -> list[str]:
    prediction = f"\N{RIGHTWARDS ARROW} {outline.prediction(caption, 20)}"
    texts = [caption.rule(_LINE_WIDTH), prediction, outline.size(caption)]
    texts += outline.details(caption, 12) if details else []
    wrap = textwrap.TextWrapper(_LINE_WIDTH, max_lines=3, placeholder=" ...").wrap
    return [line for text in texts for line in wrap(text)]


def _rows(captions: list[Caption], parents: Array) -> dict[int, float]:
    """Each node's row. Leaves come in turn, and a split lies midway between its outer branches."""
    ends = [caption.node for caption in captions if caption.feature is None]
    rows, branches = {node: float(row) for row, node in enumerate(ends)}, dict[int, list[float]]()
    for caption in reversed(captions):
        if caption.feature is not None:
            rows[caption.node] = (branches[caption.node][0] + branches[caption.node][-1]) / 2
        branches.setdefault(parents[caption.node], []).append(rows[caption.node])
    return rows


def _colours(values: Array) -> Array:
    """A class has a hue, stronger in purer nodes. A number has a shade."""
    maps = import_extra("matplotlib", "plot").colormaps
    if (n_classes := values.shape[1]) == 1:
        return maps["Blues"](0.5 * (values[:, 0] - values.min()) / (np.ptp(values) or 1))
    hues = maps["tab10"](values.argmax(axis=1) % 10)[:, :3]
    purity = (values.max(axis=1) - 1 / n_classes) / (1 - 1 / n_classes)
    return 1 - (1 - hues) * (0.08 + 0.45 * purity[:, None])


def _add_legend(ax: Axes, outline: TreeOutline, values: Array) -> None:
    """Add the target's name above the tree, with its classes or its lowest and highest value."""
    if outline.classes:
        shown = np.unique(values.argmax(axis=1))[:_MOST_KEYS]
        names = [one_line(outline.classes[label], 20) for label in shown]
        keys = 1.0 * (shown[:, None] == np.arange(values.shape[1]))
    else:
        keys = np.unique([values.min(), values.max()])[:, None]
        ends = zip(("lowest", "highest"), keys[:, 0], strict=False)
        names = [f"{end}: {quantity(key)}" for end, key in ends]
    patch = import_extra("matplotlib.patches", "plot").Patch
    handles = [patch(fc=colour, ec=GREY, lw=0.6) for colour in _colours(keys)]
    model, title = outline.model, "prediction"
    if model.origin.target_name and not model.target.names:
        title = model.origin.target_name
    elif model.leaf_target is model.target and not outline.classes:
        title = model.target.columns[0]
    title = one_line(title, 60)
    place: dict[str, Any] = {
        "loc": "lower left",
        "bbox_to_anchor": (0, 1),
        "ncols": min(len(names), 5),
    }
    legend = ax.legend(handles, [" "] * len(names), title=title, frameon=False, **place)
    # Set afterwards, as a legend leaves out a name that starts with an underscore.
    for text, name in zip([legend.get_title(), *legend.get_texts()], [title, *names], strict=True):
        text.set(text=name, fontsize=_FONT_POINTS + 1, **PLAIN)
