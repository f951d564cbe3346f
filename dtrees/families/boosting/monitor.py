"""Record each round's losses and metrics, and decide when to stop early."""

import numpy as np

from dtrees.families.boosting.rounds import Round, diverged
from dtrees.families.boosting.settings import BoostSettings
from dtrees.kernels import Array
from dtrees.targets.losses.loss import Loss

_DIVERGED = 1e6  # times the baseline's loss


class Monitor:
    def __init__(self, settings: BoostSettings, loss: Loss, n_kept: int, stops_early: bool) -> None:
        """`n_kept` rounds stem from a warm start, and the fit cannot end before them."""
        self._settings, self._loss = settings, loss
        self._n_kept, self._stops_early = n_kept, stops_early
        self.losses: list[float] = []  # on the training rows, from the baseline on
        self._scores: dict[str, list[float]] = {"train": [], "validation": []}  # higher is better
        self.latest: dict[str, float] = {}  # as a callback gets them

    def add(self, one: Round) -> None:
        if not self.losses:
            self.baseline: Array = np.array([tree.values[0, 0] for tree in one.trees])
        self.losses.append(one.train_loss)
        if one.train_loss > _DIVERGED * self.losses[0] + 1e-9:
            raise diverged(len(self.losses) - 1)
        losses = [loss for loss in (one.train_loss, one.validation_loss) if loss is not None]
        losses = [self._loss.factor * loss for loss in losses if self._loss.has_value]
        name, sign = self._settings.scoring_as_given, self._settings.scoring_sign
        self.latest = {
            f"{rows}_{title}": value
            for title, values in (("loss", losses), (name, one.metrics))
            for rows, value in zip(self._scores, values, strict=False)
        }
        for scores, value in zip(self._scores.values(), one.metrics or losses, strict=False):
            scores.append(sign * value)

    @property
    def status(self) -> str:
        """The monitored metric, for the progress bar."""
        last = [*self.latest.items()][-1:]
        return "".join(f"{name.partition('_')[2]} {value:.4g}" for name, value in last)

    @property
    def attributes(self) -> dict[str, list[float]]:
        return {f"{rows}_score_": scores for rows, scores in self._scores.items()}

    def should_stop(self) -> bool:
        n_new = len(self.losses) - 1 - self._n_kept
        if n_new > 0 and self._callback_stops():
            return True
        return n_new >= 0 and self._stops_early and self._has_stalled()

    def _has_stalled(self) -> bool:
        n_rounds, scores = self._settings.n_iter_no_change, _monitored(self.attributes)
        reference, *recent = scores[-n_rounds - 1 :]
        return len(recent) == n_rounds and max(recent) <= reference + self._settings.tol

    def _callback_stops(self) -> bool:
        """Only True stops the fit, and not any other value that the callback returns."""
        callback = self._settings.callback
        answer = None if callback is None else callback(len(self.losses) - 1, dict(self.latest))
        return answer is True or answer is np.True_


def _monitored(attributes: dict[str, list[float]]) -> list[float]:
    return attributes["validation_score_"] or attributes["train_score_"]


def best_round(attributes: dict[str, list[float]], n_rounds: int) -> int:
    """The first round with the best score, or the last round if there are no scores."""
    scores: Array = np.array(_monitored(attributes)[1:])
    return 1 + int(scores.argmax()) if len(scores) else n_rounds
