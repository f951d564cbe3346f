"""Dask's dashboard has no login, and listens on every interface unless it is told otherwise."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = ["README.md", "docs/**/*.md", "examples/*.py", "examples/*.ipynb", "benchmarks/*.py"]
CALL = re.compile(r"\b(?:Client|LocalCluster)\(((?:[^()]|\([^()]*\))*)\)")


def text_of(path):
    text = path.read_text("utf-8")
    if path.suffix == ".ipynb":
        return "".join(line for cell in json.loads(text)["cells"] for line in cell["source"])
    return text


def test_every_local_cluster_is_on_loopback():
    # A client without a first argument starts a cluster of its own.
    starts = [
        (path.name, arguments)
        for pattern in (*FILES, "dtrees/**/*.py")
        for path in ROOT.glob(pattern)
        for arguments in CALL.findall(text_of(path))
        if re.match(r"\s*(\w+=|\*\*|$)", arguments)
    ]
    assert {"README.md", "adult.py", "flights_on_a_cluster.ipynb"} <= {name for name, _ in starts}
    wanted = 'host="127.0.0.1"', 'dashboard_address="127.0.0.1:'
    assert [start for start in starts if not all(one in start[1] for one in wanted)] == []
