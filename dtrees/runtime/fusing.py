"""Join a call with the few tasks that read its partition, as each task costs the scheduler time."""

from collections import Counter
from typing import Any

from dask.task_spec import Alias, DataNode, Task

_FEWEST_CALLS, _MOST_STEPS = 32, 8


def fuse_readings(tasks: dict[Any, Any], ours: set[Any]) -> set[Any]:
    """Only steps that no other task needs. Returns the keys of the calls that now hold some."""
    if len(ours) < _FEWEST_CALLS or not all(
        hasattr(task, "dependencies") for task in tasks.values()
    ):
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


def _steps_before(key: Any, tasks: dict[Any, Any], ours: set[Any]) -> set[Any]:
    """All of the user's tasks that it needs, if they are few, plain and not yet computed."""
    found: set[Any] = set()
    waiting = [one for one in tasks[key].dependencies if one in tasks and one not in ours]
    while waiting:
        one = waiting.pop()
        if type(tasks.get(one)) not in (Task, Alias, DataNode) or len(found) > _MOST_STEPS:
            return set()
        if one not in found:
            found.add(one)
            waiting += tasks[one].dependencies
    return found
