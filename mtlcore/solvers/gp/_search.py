"""Maximising over hyperparameters, or sampling them, with their priors."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from mtlcore.solvers.gp._likelihoods import Array
from mtlcore.solvers.gp._parts import Hyperparameter

# If gradients are on, it adds its own to the hyperparameters'.
Criterion = Callable[[], float]
# No hyperparameter goes further than this from its prior's centre, so no variance underflows.
REACH = 20.0


class Vector:
    """Some hyperparameters as one vector."""

    def __init__(self, free: list[Hyperparameter]) -> None:
        self._free, self._sizes = free, [part.value.numel() for part in free]

    def get(self) -> Array:
        return torch.cat([part.value.ravel() for part in self._free]).numpy(force=True)

    def set(self, x: Array, gradient: bool = False) -> None:
        for part, value in zip(self._free, torch.tensor(x).split(self._sizes), strict=True):
            value = value.view_as(part.value).to(part.value, copy=True)
            part.value = value.requires_grad_(gradient)

    def evaluate(
        self, criterion: Criterion, x: Array, gradient: bool = True
    ) -> tuple[float, Array]:
        """Move to x, and give the criterion and its gradient."""
        self.set(x, gradient)
        try:
            with torch.set_grad_enabled(gradient):
                value = criterion()
            grads = [0 * p.value if p.value.grad is None else p.value.grad for p in self._free]
        finally:
            self.set(x)
        return value, torch.cat([part.ravel() for part in grads]).numpy(force=True)


class Density(Vector):
    """A criterion plus the log prior of the ``free`` hyperparameters."""

    def __init__(
        self, criterion: Criterion, free: list[Hyperparameter], diagonals: list[Array]
    ) -> None:
        """``diagonals`` are guesses at minus the criterion's Hessian, and are improved in place."""
        super().__init__(free)
        self._criterion, self._diagonals = criterion, diagonals
        priors = [(part.centre, part.scale, part.freedom) for part in free]
        self._centre, self._scale, self._freedom = np.repeat(priors, self._sizes, axis=0).T

    @property
    def hessian(self) -> Array:
        return np.concatenate(self._diagonals) + self._scale**-2.0

    @hessian.setter
    def hessian(self, diagonal: Array) -> None:
        parts = np.split((diagonal - self._scale**-2.0).clip(0), np.cumsum(self._sizes)[:-1])
        for old, new in zip(self._diagonals, parts, strict=True):
            old[:] = new

    def set(self, x: Array, gradient: bool = False) -> None:
        super().set(x.clip(self._centre - REACH, self._centre + REACH), gradient)

    def log_prior(self, x: Array) -> float:
        """It is 0 at the centre."""
        z = (x - self._centre) / self._scale
        return float(-(self._freedom + 1) / 2 @ np.log1p(z**2 / self._freedom))

    def divergence(self) -> float:
        """From the prior to a Gaussian with this Hessian, from which the values are a draw."""
        entropy = (1 - np.log(self.hessian * self._scale**2)).sum() / 2
        return float(-self.log_prior(self.get()) - entropy)

    def __call__(self, x: Array, gradient: bool = True) -> tuple[float, Array]:
        """Where the criterion fails, as if a matrix is singular, the value is -inf."""
        try:
            value, grad = self.evaluate(self._criterion, x, gradient)
        except torch.linalg.LinAlgError:
            return -np.inf, 0 * x
        away, freedom = x - self._centre, self._freedom
        grad = grad * (abs(away) < REACH) - (freedom + 1) * away / (
            freedom * self._scale**2 + away**2
        )
        value += self.log_prior(x)
        return (value, grad) if np.isfinite(value + grad.sum()) else (-np.inf, 0 * x)

    def value(self) -> float:
        return self(self.get(), gradient=False)[0]


def maximise(
    density: Density,
    max_iter: int,
    tolerance: float,
    watch: Callable[[float], object] = lambda _: None,
    needed: float = -np.inf,
) -> float:
    """By L-BFGS, in place. It ends when the last step and the next one together promise less than
    ``tolerance``, or far too little to reach ``needed``.

    SciPy's cannot be given the Hessian that earlier stages have learned.
    """
    pairs: list[tuple[Array, Array]] = []
    x, gains = density.get(), [np.inf] * 2
    value, grad = density(x)
    for _ in range(max_iter if np.isfinite(value) else 0):
        step = _direction(grad, pairs, density.hessian)
        promise = grad @ step / 2 + gains[-1]
        if promise < tolerance or value + 4 * (promise + gains[-2]) < needed:
            break
        step /= max(1, abs(step).max() / 2)
        for _ in range(5):
            found, turned = density(x + step)
            if found > value:
                break
            # The top of the parabola through what is known along the step.
            step *= max(0.1, grad @ step / 2 / (grad @ step + value - found + 1e-300))
        else:
            break
        if step @ (fall := grad - turned) > 0:
            pairs.append((step, fall))
            # The diagonal of the BFGS update, as Gilbert and Lemaréchal propose.
            expected = density.hessian * step
            density.hessian += fall**2 / (step @ fall) - expected**2 / (step @ expected)
        gains.append(found - value)
        x, value, grad = x + step, found, turned
        watch(value)
    density.set(x)
    return float(value)


def _direction(grad: Array, pairs: list[tuple[Array, Array]], hessian: Array) -> Array:
    """The two-loop recursion, from pairs of a step and the fall in the gradient over it."""
    direction, weights = grad.copy(), []
    for step, fall in reversed(pairs):
        weights.append(step @ direction / (step @ fall))
        direction -= weights[-1] * fall
    direction /= hessian
    for (step, fall), weight in zip(pairs, reversed(weights), strict=True):
        direction += step * (weight - fall @ direction / (step @ fall))
    return direction


def langevin(density: Density, n_steps: int, watch: Callable[[float], object]) -> Iterator[float]:
    """Kinetic Langevin dynamics, in place. It pauses after each step, and gives the criterion.

    An entry's mass is its curvature, estimated from the recent changes in it and in its gradient.
    """
    rng, x, length, inertia = np.random.default_rng(0), density.get(), 0.5, 0.85
    value, grad = density(x)
    velocity, moved, turned = 0 * x, 1 / density.hessian, density.hessian
    for k in range(n_steps):
        root = density.hessian**-0.5
        # Far from the posterior the force is limited, as the curvature is not yet known.
        velocity += length * (grad * root).clip(-3, 3)
        shaken = inertia * velocity + np.sqrt(1 - inertia**2) * rng.standard_normal(len(x))
        step, velocity = length * root * (velocity + shaken) / 2, shaken
        found, slope = density(x + step)
        if np.isfinite(found):
            moved += (step**2 - moved) / min(k + 2, 10)
            turned += ((slope - grad) ** 2 - turned) / min(k + 2, 10)
            x, value, grad, density.hessian = x + step, found, slope, np.sqrt(turned / moved)
        else:
            velocity = -velocity
            density.set(x)
        watch(value)
        yield value - density.log_prior(x)
