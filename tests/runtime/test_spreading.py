from collections import Counter

import dask
import dask.array as da
import numpy as np

from dtrees.runtime.cluster import Cluster
from dtrees.runtime.runner import Runner
from tests.support import start_cluster


def _shifted(partition, shift):
    return partition + shift


def test_a_large_cluster_does_not_read_all_partitions_where_a_shared_value_lies():
    partitions = da.arange(32, chunks=1).to_delayed()
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        start_cluster(4, threads_per_worker=4, processes=False, protocol="tcp://") as client,
        Cluster(client, Runner(1)) as runner,
    ):
        shift = runner.share(100)
        results = runner.keep([(_shifted, partition, shift) for partition in partitions])
        np.testing.assert_array_equal(np.concatenate(client.gather(results)), np.arange(100, 132))
        holders = Counter(worker for [worker] in client.who_has(results).values())
    assert list(holders.values()) == [8] * 4
