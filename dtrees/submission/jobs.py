"""Submit a fit to the cluster, and find it again from any client."""

import inspect
import uuid
from typing import Any

import cloudpickle
from sklearn.base import clone

from dtrees.errors import InputError
from dtrees.estimators.base import TreeEstimator
from dtrees.estimators.fitter import Fitter
from dtrees.estimators.glossary import documented
from dtrees.messages import suggestion
from dtrees.runtime.aliases import Client
from dtrees.runtime.cluster import refuse_if_asynchronous, send
from dtrees.runtime.current import current_client, equip_current_cluster
from dtrees.runtime.runner import Graph
from dtrees.submission.job import DATASET_PREFIX, Job
from dtrees.table.container_types import UserData, is_lazy
from dtrees.training.coordinator import Assignment, Board, coordinate


@documented
def submit(
    estimator: TreeEstimator,
    X: UserData,
    y: UserData = None,
    name: str | None = None,
    *,
    sample_weight: UserData = None,
    groups: UserData = None,
    **others: Any,
) -> Job:
    """Start `estimator.fit(X, y, ...)` on the current client's cluster, and return at once.

    The job outlives this process, but not the scheduler.

    $parameters

    Returns
    -------
    Job
        A handle whose `result` method waits for the fitted estimator.

    $example_with_a_job
    >>> job.result().predict([[3]]).tolist()
    [5.0]
    $close_cluster
    """
    from distributed import futures_of

    client, name = _client(), f"fit-{uuid.uuid4().hex[:8]}" if name is None else name
    if not (isinstance(name, str) and name):
        raise InputError(f"name={name!r} is not valid. Give the job a name as text.")
    if name in _names(client):
        raise _name_taken(name)
    fitter, arguments = Fitter(estimator), (X, y, sample_weight, groups)
    inspect.signature(estimator.fit).bind(X, y, **others)  # refuses what `fit` would refuse
    fitter.check_as_job()
    request, train, warnings = fitter.prepare(*arguments, **others)
    equip_current_cluster()
    assignment = Assignment(request, train)
    [future] = send(client, Graph([(coordinate, assignment)]))
    record = {
        "id": assignment.job_id,
        "future": future,
        "persisted": futures_of(list(filter(is_lazy, (*arguments, *others.values())))),
        "estimator": cloudpickle.dumps((clone(estimator), warnings)),
    }
    try:
        client.publish_dataset(record, name=DATASET_PREFIX + name)
    except KeyError:
        Board(client, assignment.job_id).post("is_cancelled", True)
        raise _name_taken(name) from None
    return attach(name)


@documented
def attach(name: str) -> Job:
    """Find a job on the current client's cluster, whichever client submitted it.

    $parameters

    Returns
    -------
    Job
        The job that has this name.

    $example_with_a_job
    >>> dtrees.attach("nightly").result().get_n_leaves()
    2
    $close_cluster
    """
    client = _client()
    if name not in (names := _names(client)):
        advice = suggestion(name, names) or "It has none: check its address, or submit the job."
        raise InputError(f"The cluster has no job named {name!r}. {advice}")
    return Job(name, client, client.get_dataset(DATASET_PREFIX + name))


@documented
def jobs() -> list[Job]:
    """List the jobs on the current client's cluster.

    Returns
    -------
    list of Job
        All jobs that have not been released, including those that have ended.

    $example_with_a_job
    >>> [job.name for job in dtrees.jobs()]
    ['nightly']
    $close_cluster
    """
    return [attach(name) for name in _names(_client())]


def _client() -> Client:
    if (client := current_client()) is None:
        raise InputError("Jobs live on a cluster. Connect to one first, with Client(address).")
    refuse_if_asynchronous(client)
    return client


def _names(client: Client) -> list[str]:
    published = (name for name in client.list_datasets() if isinstance(name, str))
    ours = (name for name in published if name.startswith(DATASET_PREFIX))
    return [name.removeprefix(DATASET_PREFIX) for name in ours]


def _name_taken(name: str) -> InputError:
    return InputError(
        f"The cluster already has a job named {name!r}. Choose another name, or free this one "
        f"with dtrees.attach({name!r}).release()."
    )
