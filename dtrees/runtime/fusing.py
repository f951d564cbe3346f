"""Fuse each call with the few tasks that read its partition, to save the scheduler's time."""

from collections import Counter
from typing import Any

from dask.task_spec import Alias, DataNode, Task
from dask.typing import Key

_FEWEST_CALLS, _MOST_STEPS = 32, 8


def fuse_readings(tasks: dict[Key, Any], ours: set[Key]) -> set[Key]:
    """Fuse, in place, the steps that only one call needs. Return the keys of the fused calls."""
    has_legacy_tasks = not all(hasattr(task, "dependencies") for task in tasks.values())
    if len(ours) < _FEWEST_CALLS or has_legacy_tasks:
        return set()
    steps = {key: _steps_before(key, tasks, ours) for key in ours}
    # A step that is shared, or that another task needs, has a dependent outside its chain.
    n_dependents = Counter(one for task in tasks.values() for one in task.dependencies)
    fused = set()
    for key, own in steps.items():
        chain = [tasks[one] for one in (*own, key)]
        within = Counter(one for task in chain for one in task.dependencies)
        if own and all(within[one] == n_dependents[one] for one in own):
            tasks[key] = Task.fuse(*chain, key=key)
            for one in own:
                del tasks[one]
            fused.add(key)
    return fused


def _steps_before(key: Key, tasks: dict[Key, Any], ours: set[Key]) -> set[Key]:
    """The user's tasks that a call depends on. Empty unless they are few, plain and uncomputed."""
    found: set[Key] = set()
    waiting = [one for one in tasks[key].dependencies if one in tasks and one not in ours]
    while waiting:
        one = waiting.pop()
        if type(tasks.get(one)) not in (Task, Alias, DataNode) or len(found) > _MOST_STEPS:
            return set()
        if one not in found:
            found.add(one)
            waiting += tasks[one].dependencies
    return found
