"""Minibatch training with a validation stop."""

import math
import time
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from tqdm.auto import tqdm

from .architecture import Architecture, chunks
from .backends import Params
from .inputs import RANGE, rescale
from .settings import Epoch, Training
from .steppers import Stepper, cross_entropy, damping, stepper_class

Rows = tuple[np.ndarray, np.ndarray]

_WARM_UP = 0.05
_LEAST_ROWS_TO_SPLIT = 500
_MOST_VALID_ROWS = 5000
_MOST_LOG_SCALE = 2.0
_BACK_OFF = 0.3
# Below this median score, a product of strings has lost its gradient too.
_VANISHED = 0.01


def hold_out(
    data: Rows, fraction: float, rng: np.random.Generator
) -> tuple[Rows, Rows | None]:
    """Split off validation rows from each class, if there are enough."""
    x, y = data
    if len(y) < _LEAST_ROWS_TO_SPLIT:
        return data, None
    fraction = min(fraction, _MOST_VALID_ROWS / len(y))
    held = np.zeros(len(y), bool)
    for label in np.unique(y):
        members = rng.permutation(np.flatnonzero(y == label))
        held[members[: int(fraction * len(members))]] = True
    return ((x[~held], y[~held]), (x[held], y[held])) if held.any() else (data, None)


def _targets(y: np.ndarray, classes: int, smoothing: float) -> np.ndarray:
    return (y[:, None] == np.arange(classes)) * (1 - smoothing) + smoothing / classes


def _calibrate(scores: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The log of the best factor for ``scores``, and the Brier score with it.

    Cross-entropy would let a few confident mistakes outweigh every other row,
    and so prefer an early, less accurate epoch.
    """
    # Smoothing by 1 / (rows + 1) keeps the factor finite when every row is right.
    smoothed = _targets(y, scores.shape[1], 1 / (len(y) + 1))
    log_scale = minimize_scalar(
        lambda t: cross_entropy(scores * math.exp(t), smoothed).mean(),
        bounds=(-_MOST_LOG_SCALE, _MOST_LOG_SCALE),
        options={"xatol": 0.01},
    ).x
    chances = softmax(scores * math.exp(log_scale), axis=1)
    errors = chances - _targets(y, scores.shape[1], 0.0)
    return log_scale, float(np.sum(errors**2) / len(y))


class _Schedule:
    """A rate that rises and falls linearly, by steps or by the clock."""

    def __init__(self, settings: Training, steps: int, sites: int) -> None:
        self.peak = settings.peak_rate(steps, sites)
        self.start = time.perf_counter()
        self._max_time = settings.max_time or math.inf
        self._stride = 1 / steps
        self._progress = 0.0

    @property
    def finished(self) -> bool:
        return self._progress > 1 - self._stride / 2

    def next_rate(self) -> float:
        middle = self._progress + self._stride / 2
        elapsed = (time.perf_counter() - self.start) / self._max_time
        self._progress = max(self._progress + self._stride, elapsed)
        return self.peak * min(middle / _WARM_UP, (1 - middle) / (1 - _WARM_UP))

    def finish_within(self, steps: int) -> None:
        self._stride = max(self._stride, (1 - self._progress) / steps)


class Trainer:
    """One run of training. It works on copies, and keeps the best epoch.

    Attributes
    ----------
    params, statistics : dict of str to ndarray
        The best arrays so far.
    history : list of Epoch
    """

    def __init__(
        self,
        architecture: Architecture,
        params: Params,
        statistics: Params,
        settings: Training,
        rng: np.random.Generator,
    ) -> None:
        self.params = params
        self._dtype = statistics["gain"].dtype
        self.statistics = statistics | {"log_scale": np.zeros((), self._dtype)}
        self.history: list[Epoch] = []
        self._architecture, self._settings, self._rng = architecture, settings, rng
        self._unscaled = {k: v for k, v in self.statistics.items() if k not in RANGE}
        self._uniform_loss = math.log(architecture.n_classes)
        # A run that diverges restarts from the best weights that beat guessing.
        self._fallback = params
        self._stepper = self._restart()

    def _restart(self) -> Stepper:
        return stepper_class(self._settings.backend)(
            self._architecture,
            self._fallback,
            self._unscaled,
            self._settings,
            self._rng,
        )

    def _unit(self, x: np.ndarray) -> np.ndarray:
        return rescale(x, self.statistics, self._dtype)

    def _learn(self, data: Rows, batch: int, schedule: _Schedule, bar: tqdm) -> float:
        """One pass in a fresh order. The last batch wraps round to stay full."""
        x, y = data
        classes = self._architecture.n_classes
        order = np.resize(self._rng.permutation(len(y)), (-(-len(y) // batch), batch))
        losses = []
        for rows in order:
            targets = _targets(y[rows], classes, self._settings.label_smoothing)
            inputs, targets = self._unit(x[rows]), targets.astype(self._dtype)
            losses.append(self._stepper.step(inputs, targets, schedule.next_rate()))
            bar.update()
            if schedule.finished:
                break
        return float(sum(losses)) / len(losses)

    def _validate(self, valid: Rows) -> tuple[float, float, float]:
        """The best log scale, the Brier score with it, and the accuracy."""
        x, y = valid
        parts = [self._stepper.scores(self._unit(c)) for c in chunks(x)]
        scores = np.concatenate(parts).astype(float)
        if not np.isfinite(scores).all():
            return 0.0, math.inf, 0.0
        scores *= damping(scores)[:, None]
        return *_calibrate(scores, y), float(np.mean(scores.argmax(axis=1) == y))

    def run(
        self,
        data: Rows,
        valid: Rows | None,
        progbar: bool,
        callback: Callable[[Epoch], object] | None,
    ) -> None:
        epochs, batch, patience = self._settings.sizes(len(data[1]))
        steps = -(-len(data[1]) // batch)
        sites = self._architecture.head_sites
        schedule = _Schedule(self._settings, epochs * steps, sites)
        lowest, best, best_at = math.inf, math.inf, -1
        with tqdm(total=epochs * steps, disable=not progbar, unit="batch") as bar:
            while not schedule.finished:
                loss = self._learn(data, batch, schedule, bar)
                log_scale, brier, accuracy = (
                    self._validate(valid) if valid else (0.0, None, None)
                )
                seconds = time.perf_counter() - schedule.start
                epoch = Epoch(loss, brier, accuracy, seconds)
                params = self._stepper.params()
                if self._diverged(loss, lowest, params, data[0][:batch]):
                    schedule.peak *= _BACK_OFF
                    self._stepper = self._restart()
                elif brier is None or brier < best:
                    best, best_at = brier or 0.0, len(self.history)
                    self.params = params
                    if loss < 0.9 * self._uniform_loss:
                        self._fallback = params
                    self.statistics["log_scale"] = np.array(log_scale, self._dtype)
                lowest = min(lowest, loss)
                self.history.append(epoch)
                if len(self.history) - best_at > patience:
                    schedule.finish_within(max(epochs // 10, 1) * steps)
                shown = {"loss": loss} | ({"accuracy": accuracy} if valid else {})
                bar.set_postfix(shown, refresh=False)
                if callback is not None and callback(epoch):
                    break
        if best_at < 0:
            raise FloatingPointError(
                "Training diverged in every epoch: lower learning_rate, or allow "
                "more epochs so that it can lower itself. Labels that the inputs "
                "cannot predict at all end the same way."
            )

    def _diverged(
        self, loss: float, lowest: float, params: Params, x: np.ndarray
    ) -> bool:
        """Whether the loss has leapt past its lowest, or the scores have vanished."""
        if not all(np.isfinite(array).all() for array in params.values()):
            return True
        if not loss < 1.5 * min(lowest, self._uniform_loss) + 0.25:
            return True
        if loss < 0.95 * self._uniform_loss:
            return False
        return np.median(np.abs(self._stepper.scores(self._unit(x)))) < _VANISHED
