"""The lines that many docstring examples share. `documented` puts them in place of their names."""

_START = "Examples\n--------\n>>> import dtrees\n"
_CLASSES = '>>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10'
_NUMBERS = ">>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10"
_TREATED = """\
>>> X, treated = [[0], [1], [0], [1]] * 200, [0, 0, 1, 1] * 200
>>> y = [5.0, 5.0, 6.0, 8.0] * 200"""
_JOB = f"""\
>>> from distributed import Client, LocalCluster
>>> cluster = LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
>>> client = Client(cluster)
{_NUMBERS}
>>> job = dtrees.submit(dtrees.DecisionTreeRegressor(), X, y, name="nightly")"""

EXAMPLES = {
    "example_with_classes": _START + _CLASSES,
    "example_with_numbers": _START + _NUMBERS,
    "example_with_events": _START + ">>> X, y = [[0], [1]] * 20, [(True, 2.0), (False, 9.0)] * 20",
    "example_with_a_treatment": _START + _TREATED,
    "example_with_an_outlier": _START + ">>> X = [[0], [1], [2], [3]] * 10 + [[50]]",
    "example_with_a_job": _START + _JOB,
    "close_cluster": ">>> client.close()\n>>> cluster.close()",
}
