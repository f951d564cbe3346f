"""Generated studies whose treatment effects are known."""

from typing import NamedTuple

import numpy as np

NAMES = "randomised", "confounded", "no effect", "few treated", "a dose", "clustered", "smooth"


class Study(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    treatment: np.ndarray
    effects: np.ndarray
    groups: np.ndarray | None


def study(name: str, n_rows: int, seed: int, n_columns: int = 10) -> Study:
    random = np.random.default_rng([seed, NAMES.index(name)])
    X, noise, groups = random.random((n_rows, n_columns)), random.normal(size=n_rows), None
    steps = 1 + 1 / (1 + np.exp(-20 * (X[:, :2] - 1 / 3)))
    base, chances, effects = 2 * X[:, 2] + np.maximum(X[:, 3] - 0.5, 0), 0.5, steps.prod(axis=1)
    if name in ("confounded", "no effect"):
        chances = 0.15 + 0.7 / (1 + np.exp(-8 * (X[:, 2] - 0.5)))
        effects = 2 * np.maximum(X[:, 0] - 0.3, 0) + X[:, 2] if name == "confounded" else 0 * base
    elif name == "few treated":
        chances = 0.03 + 0.06 * X[:, 2]
    elif name == "clustered":
        groups = np.arange(n_rows) // 10
        X[:, 4] = random.random(groups[-1] + 1)[groups]
        noise += random.normal(size=groups[-1] + 1)[groups]
    elif name == "smooth":
        base, effects = base + 2 * np.sin(np.pi * X[:, 0] * X[:, 1]), X[:, :4].sum(axis=1) / 2
    treatment = 1.0 * (random.random(n_rows) < chances)
    if name == "a dose":
        treatment = X[:, 2] + random.normal(size=n_rows) * (0.3 + 0.4 * X[:, 3])
    elif name == "clustered":  # whole groups are treated
        treatment = treatment[groups * 10]
    return Study(X, base + effects * treatment + noise, treatment, effects, groups)
