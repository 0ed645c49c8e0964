"""One optimiser step under torch or jax, behind one interface."""

import importlib.util

import autoray as ar
import numpy as np

from .architecture import Architecture
from .backends import Array, Params, require
from .layers import Dropout
from .settings import Training

_BETAS = (0.9, 0.99)
_MAX_GRADIENT_NORM = 1.0
_LARGE_SCORE = 30.0


def cross_entropy(scores: Array, targets: Array) -> Array:
    """``-sum(targets * log_softmax(scores))`` for each row of ``(rows, classes)``."""
    xp = ar.get_namespace(scores)
    scores = scores - xp.max(ar.stop_gradient(scores), axis=1)[:, None]
    return xp.log(xp.sum(xp.exp(scores), axis=1)) - xp.sum(scores * targets, axis=1)


def damping(scores: Array) -> Array:
    """``min(1, 30 / max|scores|)`` for each row, as a constant to autodiff."""
    xp = ar.get_namespace(scores)
    peaks = xp.max(xp.abs(ar.stop_gradient(scores)), axis=1)
    return _LARGE_SCORE / xp.clip(peaks, _LARGE_SCORE, None)


def objective(scores: Array, targets: Array) -> Array:
    """The mean cross-entropy, damped so that huge scores cannot dominate it."""
    return ar.do("mean", cross_entropy(scores, targets) * damping(scores))


class TorchStepper:
    """Holds a copy of the parameters, and the state of AdamW."""

    def __init__(
        self,
        architecture: Architecture,
        params: Params,
        statistics: Params,
        settings: Training,
        rng: np.random.Generator,
    ) -> None:
        self._torch = torch = require("torch", "Training with backend='torch'")
        self._device = settings.device or "cpu"
        self._score = architecture.scores
        self._trained = {k: self._put(v).requires_grad_() for k, v in params.items()}
        self._arrays = self._trained | {k: self._put(v) for k, v in statistics.items()}
        self._dropout = Dropout.from_rng(settings.dropout, rng)
        self._optimiser = torch.optim.AdamW(
            self._trained.values(),
            betas=_BETAS,
            weight_decay=settings.weight_decay,
            fused=True,
        )

    def _put(self, array: np.ndarray) -> Array:
        return self._torch.from_numpy(np.array(array, order="C")).to(self._device)

    def step(self, x: np.ndarray, targets: np.ndarray, rate: float) -> Array:
        """Learn from one batch, and return its loss without waiting for it."""
        with self._torch.enable_grad():
            scores = self._score(self._arrays, self._put(x), self._dropout)
            loss = objective(scores, self._put(targets))
            self._optimiser.zero_grad()
            loss.backward()
        self._torch.nn.utils.clip_grad_norm_(self._trained.values(), _MAX_GRADIENT_NORM)
        self._optimiser.param_groups[0]["lr"] = rate
        self._optimiser.step()
        return loss.detach()

    def scores(self, x: np.ndarray) -> np.ndarray:
        with self._torch.no_grad():
            return self._score(self._arrays, self._put(x)).cpu().numpy()

    def params(self) -> Params:
        return {k: v.detach().cpu().numpy().copy() for k, v in self._trained.items()}


class JaxStepper:
    """`TorchStepper`, in jax."""

    def __init__(
        self,
        architecture: Architecture,
        params: Params,
        statistics: Params,
        settings: Training,
        rng: np.random.Generator,
    ) -> None:
        jax = require("jax", "Training with backend='jax'")
        optax = require("optax", "Training with backend='jax'")
        dtype = statistics["gain"].dtype
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ValueError(
                "jax would train this float64 model in float32: first call "
                "jax.config.update('jax_enable_x64', True)."
            )
        device = jax.devices(settings.device)[0] if settings.device else None
        self._trained, fixed = jax.device_put((params, statistics), device)
        optimiser = optax.chain(
            optax.clip_by_global_norm(_MAX_GRADIENT_NORM),
            optax.adamw(1.0, *_BETAS, weight_decay=settings.weight_decay),
        )

        def loss(trained: Params, x: Array, targets: Array, seed: Array) -> Array:
            def keep(shape: tuple[int, ...]) -> Array:
                key = jax.random.key(seed)
                return jax.random.bernoulli(key, 1 - settings.dropout, shape)

            dropout = Dropout(settings.dropout, keep)
            return objective(architecture.scores(trained | fixed, x, dropout), targets)

        def step(trained: Params, state: Array, rate: Array, *batch: Array) -> tuple:
            value, gradients = jax.value_and_grad(loss)(trained, *batch)
            updates, state = optimiser.update(gradients, state, trained)
            updates = jax.tree.map(lambda update: rate * update, updates)
            return optax.apply_updates(trained, updates), state, value

        self._rng = rng
        self._state = optimiser.init(self._trained)
        self._step = jax.jit(step)
        self._scores = jax.jit(lambda p, x: architecture.scores(p | fixed, x))

    def step(self, x: np.ndarray, targets: np.ndarray, rate: float) -> Array:
        seed = self._rng.integers(2**31, dtype=np.int32)
        self._trained, self._state, loss = self._step(
            self._trained, self._state, rate, x, targets, seed
        )
        return loss

    def scores(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self._scores(self._trained, x))

    def params(self) -> Params:
        return {name: np.array(array) for name, array in self._trained.items()}


Stepper = TorchStepper | JaxStepper


def stepper_class(backend: str | None) -> type[Stepper]:
    """The named backend's stepper. The default is torch, or jax if it is alone."""
    if backend is None:
        has = importlib.util.find_spec
        backend = "jax" if not has("torch") and has("jax") else "torch"
    return TorchStepper if backend == "torch" else JaxStepper
