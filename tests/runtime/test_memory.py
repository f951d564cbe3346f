import psutil
import pytest

from dtrees import InputError
from dtrees.runtime import memory
from dtrees.runtime.runner import Runner
from tests.support import forest_for, labelled_table


@pytest.fixture
def confine(tmp_path, monkeypatch):
    """Puts this process in control groups, as the kernel shows them."""

    def write(memberships, limits):
        for name, text in {"cgroup": memberships, **limits}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    return write


@pytest.mark.parametrize(
    ("memberships", "limits"),
    [
        ("0::/", {"memory.max": 1000, "memory.high": "max"}),
        ("0::/job/step", {"job/memory.max": 1000, "job/step/memory.max": "max"}),
        ("0::/job", {"job/memory.high": 1000, "job/memory.max": 2000, "other/memory.max": 1}),
        ("5:cpu:/\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 1000}),
    ],
)
def test_the_tightest_group_counts(confine, memberships, limits):
    confine(memberships, limits)
    assert Runner(2).capacities() == [(1000, 2)]


def test_without_groups_the_host_counts(confine):
    assert memory.memory_limit() == psutil.virtual_memory().total


def test_a_forest_that_outgrows_its_container_is_refused(confine):
    confine("0::/", {"memory.max": 2**20})
    with pytest.raises(InputError, match=r"30 trees would take about.*Raise min_samples_leaf"):
        forest_for("two").fit(labelled_table(), "y")
