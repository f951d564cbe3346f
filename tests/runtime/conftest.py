import pytest

from tests.support import start_cluster


@pytest.fixture(scope="module")
def client():
    """One worker of two threads, in this process."""
    options = {"processes": False, "protocol": "tcp", "threads_per_worker": 2}
    with start_cluster(1, memory_limit=None, **options) as client:
        yield client
