from collections import Counter

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from dtrees.runtime.cluster import Cluster
from dtrees.runtime.runner import Runner


def _shifted(partition, shift):
    return partition + shift


def test_a_large_cluster_does_not_read_all_partitions_where_a_shared_value_lies():
    partitions = da.arange(32, chunks=1).to_delayed()
    options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        LocalCluster(n_workers=4, threads_per_worker=4, processes=False, **options) as cluster,
        Client(cluster) as client,
        Cluster(client, Runner(1)) as runner,
    ):
        shift = runner.share(100)
        results = runner.keep([(_shifted, partition, shift) for partition in partitions])
        np.testing.assert_array_equal(np.concatenate(client.gather(results)), np.arange(100, 132))
        holders = Counter(worker for [worker] in client.who_has(results).values())
    assert list(holders.values()) == [8] * 4
