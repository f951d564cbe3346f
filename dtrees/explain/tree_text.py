"""One tree as text, and as Graphviz's DOT."""

import json
from typing import Any

from dtrees.estimators.fitted import Fitted
from dtrees.estimators.glossary import documented
from dtrees.explain.captions import Names, TreeOutline
from dtrees.explain.wording import one_line

_MOST_LEVELS_IN_A_BOX = 6
_MOST_CHARACTERS = 60


@documented
def export_text(
    model: Any,
    tree: int = 0,
    *,
    max_depth: int | None = None,
    feature_names: Names = None,
    class_names: Names = None,
    details: bool = False,
) -> str:
    """One tree as indented rules.

    Missing values take the branch with most rows, unless a rule says "or missing".

    $parameters

    Returns
    -------
    str
        A line for each rule, with the prediction at each leaf.

    $example_with_classes
    >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
    >>> print(dtrees.export_text(model), end="")
    x0 <= 1.5: low (100%), from 20 rows
    x0 > 1.5: high (100%), from 20 rows
    """
    outline, lines = TreeOutline(Fitted(model), tree, feature_names, class_names), []
    for caption in outline.captions(max_depth, most_levels=None):
        rule = "|   " * (caption.depth - 1) + caption.rule()
        if caption.feature is None:
            rule += f": {outline.prediction(caption)}, from {outline.size(caption)}"
        if details and (details_shown := outline.details(caption)):
            rule += f"  [{'; '.join(details_shown)}]"
        if caption.depth or caption.feature is None or details:
            lines.append(f"{rule}\n")
    return "".join(lines)


@documented
def export_graphviz(
    model: Any,
    tree: int = 0,
    *,
    max_depth: int | None = None,
    feature_names: Names = None,
    class_names: Names = None,
    details: bool = False,
) -> str:
    """One tree in the DOT language.

    $parameters

    Returns
    -------
    str
        The text for `graphviz.Source` or the `dot` command.

    $example_with_classes
    >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
    >>> dtrees.export_graphviz(model).splitlines()[0]
    'digraph tree {'
    """
    outline = TreeOutline(Fitted(model), tree, feature_names, class_names)
    numbers, parents = outline.view.numbers, outline.view.heads
    lines = [
        "digraph tree {",
        'node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica];',
        "edge [fontname=Helvetica, fontsize=11];",
    ]
    if target := outline.model.origin.target_name:
        lines.append(f"graph [label={_quoted(one_line(target))}, labelloc=t, fontname=Helvetica];")
    for caption in outline.captions(max_depth, _MOST_LEVELS_IN_A_BOX):
        texts = [outline.prediction(caption, _MOST_CHARACTERS), outline.size(caption)]
        texts += outline.details(caption, _MOST_CHARACTERS) if details else []
        node, parent = numbers[caption.node], numbers[parents[caption.node]]
        if caption.feature is None:
            lines.append(f'{node} [label={_quoted(*texts)}, fillcolor="#dcebf7"];')
        else:
            feature = one_line(caption.feature, _MOST_CHARACTERS)
            lines.append(f"{node} [label={_quoted(feature, *texts[1:])}];")
        if caption.depth:
            label = _quoted(f" {caption.condition} ")
            lines.append(f"{parent} -> {node} [label={label}];")
    return "\n".join([*lines, "}\n"])


def _quoted(*lines: str) -> str:
    """JSON escapes quotes and backslashes as DOT does. DOT also reads HTML's entities."""
    return json.dumps("\n".join(lines).replace("&", "&amp;"), ensure_ascii=False)
