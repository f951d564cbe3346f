"""Each test runs a new process, since glibc reads its settings once."""

import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
_FAULTS = """
import resource, numpy as np
from dtrees.runtime.runner import Runner
def faults():
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for _ in range(50):
        np.ones(2**18)
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before
print(*Runner(1).gather([(faults,)]), faults())
"""


def count_faults(**settings):
    """Within a task and after it, for 50 arrays of 512 pages."""
    environment = {name: value for name, value in os.environ.items() if "MALLOC_" not in name}
    output = subprocess.check_output([sys.executable, "-c", _FAULTS], env=environment | settings)
    return [int(count) for count in output.split()]


def test_dasks_setting_is_lifted_only_while_a_task_runs():
    within, after = count_faults(MALLOC_TRIM_THRESHOLD_="65536")
    assert within < 2000 < 10_000 < after


def test_a_users_own_setting_stays():
    assert min(count_faults(MALLOC_TRIM_THRESHOLD_="0")) > 10_000
