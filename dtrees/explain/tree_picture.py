"""One tree as a picture. It grows from left to right, so that long names have room."""

import textwrap
from typing import Any

import numpy as np

from dtrees.errors import InputError, import_extra
from dtrees.estimators.glossary import documented
from dtrees.explain.captions import Caption, TreeOutline
from dtrees.explain.drawing import GREY, PLAIN, axes
from dtrees.explain.wording import one_line

_MOST_LEAVES = 256
_MOST_LEVELS, _LINE_WIDTH = 3, 30
_FONT_POINTS, _COLUMN_INCHES, _ROW_INCHES = 8.0, 2.5, 0.8


@documented
def tree(model: Any, tree: int = 0, *, max_depth: int | None = 3, ax: Any = None) -> Any:
    """Draw one tree, of at most 256 leaves.

    Each box has the rule that leads to it, and its prediction. A dashed box hides more.

    $parameters

    Returns
    -------
    matplotlib.axes.Axes
        Those on which it drew.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
    >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
    >>> len(dtrees.plot.tree(model).texts)
    3
    """
    outline, captions = TreeOutline(model, tree), []
    for caption in outline.captions(max_depth, _MOST_LEVELS):
        captions.append(caption)
        if len(captions) >= 2 * _MOST_LEAVES:
            raise InputError(
                f"A picture has room for {_MOST_LEAVES} leaves, and this tree has more. "
                "Set max_depth to 8 or less, or use export_graphviz."
            )
    rows = _rows(captions, outline.view.children)
    n_rows, n_columns = (len(captions) + 1) // 2, 1 + max(one.depth for one in captions)
    ax = axes(ax, _COLUMN_INCHES * n_columns, _ROW_INCHES * n_rows + 0.2)
    ax.set(xlim=(-0.5, n_columns - 0.5), ylim=(n_rows - 0.5, -0.5))
    ax.set_axis_off()
    width, height = ax.get_position().size * ax.figure.bbox.size / ax.figure.dpi
    room = min(width / n_columns / _COLUMN_INCHES, height / n_rows / _ROW_INCHES)
    style = {"fontsize": _FONT_POINTS * min(1.0, 1.25 * room), "ha": "center", "va": "center"}

    for caption, colour in zip(captions, _colours(captions), strict=True):
        x, y, rule = caption.depth, rows[caption.node], ["all rows"]
        if caption.depth:
            corners = [x - 1, x - 0.5, x - 0.5, x], [rows[caption.parent]] * 2 + [y] * 2
            ax.plot(*corners, color=GREY, linewidth=0.8)
            text = f"{one_line(caption.parent_feature, _LINE_WIDTH)} {caption.condition}"
            rule = textwrap.wrap(text, _LINE_WIDTH, max_lines=3, placeholder=" ...")
        prediction = f"\N{RIGHTWARDS ARROW} {outline.prediction(caption, 22)}"
        lines = [*rule, prediction, outline.size(caption)]
        box = {"boxstyle": "round,pad=0.35", "fc": colour, "ec": GREY, "lw": 0.6}
        box["ls"] = "--" if caption.n_hidden else "-"
        ax.text(x, y, "\n".join(lines), bbox=box, linespacing=1.05, **style, **PLAIN)
    return ax


def _rows(captions: list[Caption], children: Any) -> dict[int, float]:
    """Leaves one below the other, and each split between its children."""
    ends = [caption.node for caption in captions if caption.feature is None]
    rows = {node: float(row) for row, node in enumerate(ends)}
    for caption in reversed(captions):
        if caption.feature is not None:
            left = children[caption.node]
            rows[caption.node] = (rows[left] + rows[left + 1]) / 2
    return rows


def _colours(captions: list[Caption]) -> Any:
    """A class has a hue, stronger in purer nodes. A number has a shade."""
    maps = import_extra("matplotlib", "plot").colormaps
    values = np.array([caption.values for caption in captions])
    if (n_classes := values.shape[1]) == 1:
        return maps["Blues"](0.5 * (values[:, 0] - values.min()) / (np.ptp(values) or 1))
    hues = maps["tab10"](values.argmax(axis=1) % 10)[:, :3]
    purity = (values.max(axis=1) - 1 / n_classes) / (1 - 1 / n_classes)
    return 1 - (1 - hues) * (0.08 + 0.45 * purity[:, None])
