"""Put the names of targets and classes on results."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from dtrees.metrics.report import Report
from dtrees.targets.target import Target


def labelled(report: Report, target: Target) -> Report:
    """The report as users see it, where values by class are keyed by their labels."""
    if not target.has_classes:
        return report
    if target.names:
        pairs, own = zip(target.names, target.parts, strict=True), report["by_target"]
        return report | {"by_target": {name: labelled(own[name], part) for name, part in pairs}}
    labels, by_class = target.labels.tolist(), ("rows_by_class", "precision", "recall")
    report = report | {name: dict(zip(labels, report[name], strict=True)) for name in by_class}
    return report | {"positive": None if target.positive is None else labels[target.positive]}


def paired_names(pairs: Iterable[tuple[Any, Any]]) -> list[str]:
    """Name each pair `first_second`. Where names clash, use `first=second`, and then quotes."""
    texts = [(str(first), str(second)) for first, second in pairs]
    names = [f"{first}_{second}" for first, second in texts]
    for form in ("{}={}", "{!r}={!r}"):
        counts = Counter(names)
        names = [
            name if counts[name] == 1 else form.format(*pair)
            for name, pair in zip(names, texts, strict=True)
        ]
    return names
