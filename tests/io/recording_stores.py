"""Small stores as a release writes them, each with its pickle. Run it as `recording.py`:

PYTHONPATH=<checkout>:. python -P tests/io/recording_stores.py tests/io/stored/v<n>-stores
"""

import pickle
import sys
from pathlib import Path

import fsspec

from tests.io import recording

NAMES = ("forest-two", "extra-value", "forest-survival", "forest-isolation")
CASES = {name: (recording.MODELS | recording.LATER)[name] for name in NAMES}


def url_of(name):
    """A pickle holds the place of its store, and this one is the same on every machine."""
    return f"memory://recorded/{name}"


def record(folder):
    folder.mkdir()
    for name, case in CASES.items():
        model = recording.fit(case, store=url_of(name))
        fsspec.filesystem("memory").get(url_of(name), str(folder / name), recursive=True)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))


if __name__ == "__main__":
    record(Path(sys.argv[1]))
