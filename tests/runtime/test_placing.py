from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from dtrees.runtime.placing import balanced, in_groups

WORKERS = st.sampled_from("abcd")


@given(st.lists(st.tuples(WORKERS, st.integers(1, 50)), min_size=1), st.lists(WORKERS, min_size=1))
def test_no_thread_gets_much_more_than_its_share(pieces, threads):
    held, sizes = zip(*pieces, strict=True)
    homes, loads = balanced([{home} for home in held], sizes, threads), Counter()
    for home, size in zip(homes, sizes, strict=True):
        loads[home] += size / threads.count(home)
    assert max(loads.values()) <= 1.1 * sum(sizes) / len(threads) + max(sizes)
    groups = in_groups(homes, sizes, threads, 100)
    assert sorted(index for group in groups for index in group) == list(range(len(sizes)))
    for group in groups:
        assert len({homes[index] for index in group}) == 1
        assert sum(sizes[index] for index in group) <= 100 + max(sizes)


def test_pieces_that_are_even_stay_where_they_are():
    assert balanced([{"b"}, {"a"}, {"a"}, {"b"}], [5] * 4, ["a", "b"]) == ["b", "a", "a", "b"]
