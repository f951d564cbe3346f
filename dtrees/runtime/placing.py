"""Assign pieces of work to workers, and group them into tasks."""

import heapq
from collections import Counter
from collections.abc import Collection, Sequence

Home = str | None  # a worker's address, or None for any worker
_SLACK = 1.1  # a worker keeps the pieces that it holds, up to this multiple of its fair share


def balanced(
    held: Sequence[Collection[str]], sizes: Sequence[int], threads: list[Home]
) -> list[Home]:
    """Choose a worker for each piece: one that already holds it, unless that would overload it.

    `held` lists the workers that hold each piece, and `threads` the worker of each thread.
    """
    shares, loads = Counter(threads), Counter[Home]()
    room = _SLACK * sum(sizes) / len(threads)
    homes: dict[int, Home] = {}
    largest_first = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    for index in largest_first:
        for home in sorted(shares.keys() & held[index], key=loads.__getitem__)[:1]:
            if not loads[home] or loads[home] + sizes[index] <= room * shares[home]:
                homes[index] = home
                loads[home] += sizes[index]
    idlest = sorted((loads[home] / shares[home], place, home) for place, home in enumerate(shares))
    for index in (index for index in largest_first if index not in homes):
        load, place, homes[index] = idlest[0]
        heapq.heapreplace(idlest, (load + sizes[index] / shares[homes[index]], place, homes[index]))
    return [homes[index] for index in range(len(sizes))]


def in_groups(
    homes: Sequence[Home], sizes: Sequence[int], threads: list[Home], most: int
) -> list[list[int]]:
    """Split each worker's pieces into even groups of at most about `most` in size.

    A worker gets the fewest such groups that give each of its threads the same number.
    """
    by_home: dict[Home, list[int]] = {}
    for index, home in enumerate(homes):
        by_home.setdefault(home, []).append(index)
    groups: dict[tuple[Home, int], list[int]] = {}
    for home, indices in by_home.items():
        whole = sum(sizes[index] for index in indices)
        n_threads = threads.count(home) or 1
        n_groups = n_threads * -(-whole // (most * n_threads))
        before = 0
        for index in indices:
            place = (2 * before + sizes[index]) * n_groups // (2 * whole)  # by its midpoint
            groups.setdefault((home, place), []).append(index)
            before += sizes[index]
    return list(groups.values())
