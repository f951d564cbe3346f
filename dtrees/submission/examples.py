"""The lines that start and end every docstring example about jobs."""

import inspect
from string import Template

from dtrees.estimators.glossary import Public

_LINES = {
    "start_cluster": """\
>>> import dtrees
>>> from distributed import Client, LocalCluster
>>> cluster = LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
>>> client = Client(cluster)""",
    "submit_job": """\
>>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
>>> job = dtrees.submit(dtrees.DecisionTreeRegressor(), X, y, name="nightly")""",
    "close_cluster": ">>> client.close()\n>>> cluster.close()",
}


def with_example(public: Public) -> Public:
    """Fill those lines into the docstring of a function, or those of a class and its methods."""
    for one in (public, *filter(inspect.isfunction, vars(public).values())):
        if one.__doc__:
            one.__doc__ = Template(inspect.cleandoc(one.__doc__)).safe_substitute(_LINES)
    return public
