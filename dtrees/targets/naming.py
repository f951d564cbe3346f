"""Names for the columns of a result that has one for each pair, such as a target and a label."""

from collections import Counter
from collections.abc import Iterable
from typing import Any


def paired_names(pairs: Iterable[tuple[Any, Any]]) -> list[str]:
    """`first_second`. Pairs that would share that have `first=second`, in quotes if need be."""
    texts = [(str(first), str(second)) for first, second in pairs]
    names = [f"{first}_{second}" for first, second in texts]
    for form in ("{}={}", "{!r}={!r}"):
        counts = Counter(names)
        names = [
            name if counts[name] == 1 else form.format(*pair)
            for name, pair in zip(names, texts, strict=True)
        ]
    return names
