"""YDF's forest and LightGBM's forest mode, behind the calls that the benchmark makes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

# LightGBM looks at every leaf for each split, so full trees would take it hours.
LIGHTGBM_LEAVES = 4095


@dataclass
class _Forest:
    has_classes: bool
    n_trees: int
    n_threads: int
    seed: int

    def _count_candidates(self, X: np.ndarray) -> int:
        return max(1, int(X.shape[1] ** 0.5) if self.has_classes else X.shape[1] // 3)


class YdfForest(_Forest):
    """Full trees on binned columns, which is its faster setting."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        import ydf

        ydf.verbose(0)
        learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.CLASSIFICATION if self.has_classes else ydf.Task.REGRESSION,
            num_trees=self.n_trees,
            max_depth=-1,
            min_examples=1,
            num_candidate_attributes=self._count_candidates(X),
            discretize_numerical_columns=True,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=self.n_threads,
            random_seed=self.seed,
        )
        self._model: Any = learner.train({"x": X, "y": y})
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        outputs = self._model.predict({"x": X}, num_threads=self.n_threads)
        if not self.has_classes:
            return outputs
        places = outputs.argmax(axis=1) if outputs.ndim > 1 else (outputs > 0.5).astype(int)
        return np.array(self._model.label_classes()).astype(int)[places]


class LightgbmForest(_Forest):
    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        import lightgbm

        family = lightgbm.LGBMClassifier if self.has_classes else lightgbm.LGBMRegressor
        self._model = family(
            boosting_type="rf",
            n_estimators=self.n_trees,
            num_leaves=min(LIGHTGBM_LEAVES, len(X)),
            histogram_pool_size=1024,  # MB; on a wide table it would take all memory
            min_child_samples=1,
            subsample=0.632,
            subsample_freq=1,
            feature_fraction_bynode=self._count_candidates(X) / X.shape[1],
            n_jobs=self.n_threads,
            random_state=self.seed,
            verbose=-1,
        ).fit(X, y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._model.predict(X)
