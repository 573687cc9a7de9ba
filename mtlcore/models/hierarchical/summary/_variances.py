"""How much of the variance of the latent values each part of the model accounts for.

That of the features is the variance of the population's function, from its posterior. Those of the
groups and the noise are functions of the hyperparameters, whose posterior is taken to be Gaussian
about its mode, with the delta method for their square roots.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from mtlcore.models.hierarchical._candidate import sampled
from mtlcore.models.hierarchical._defaults import WHOLE
from mtlcore.models.hierarchical._fitted import Fitted
from mtlcore.models.hierarchical._layout import Layout
from mtlcore.models.hierarchical.summary._target import Target
from mtlcore.solvers.gp._composite import blocks_of
from mtlcore.solvers.gp._likelihoods import Array
from mtlcore.solvers.gp._partition import BLOCK
from mtlcore.solvers.gp._parts import copied
from mtlcore.solvers.gp._prior import Prior
from mtlcore.solvers.gp._process import Process
from mtlcore.solvers.gp._search import Vector

DRAWS, ROWS, STEP = 2000, 400, 0.05
# A part of the variance: a grouping, or None, and a name.
Key = tuple[int | None, str]


class Variances:
    """``_root`` times its transpose is the covariance of the hyperparameters that set sizes."""

    def __init__(self, fitted: Fitted, process: Process, layout: Layout) -> None:
        self._model = model = copied(process.draws[0].model, process.X.device)
        self._prior = Prior([term for term in model.prior.terms if term.name != "intercept"])
        self._unit, self._rng = fitted.unit, np.random.default_rng(0)
        parts = [part for term in self._prior.terms for part in (term.log_variance, term.sharing)]
        self._sizes = Vector([*parts, model.noise.log_variance])
        self._mode = self._sizes.get()
        self._free = abs(self._mode) < WHOLE / 2

        problem, unit = fitted.problem, fitted.units.position(fitted.problem.index)
        labels = problem.labels(
            process.transform, fitted.units.offset[unit], fitted.units.scale[unit]
        )
        columns = len(model.noise.levels[-1]) * (model.likelihood.conjugate and not fitted.added)
        self._blocks = sampled(labels, blocks_of(labels, columns, layout.cut, BLOCK))
        self._errors = self._squared_errors() if model.likelihood.conjugate else None
        hessian = self._jacobian(self._gradient)
        values, vectors = np.linalg.eigh(-(hessian + hessian.T) / 2)
        # Where the labels say nothing, the Hessian is that of a broad prior.
        self._root = vectors / np.sqrt(values.clip(0) + 1 / 9)

    def _squared_errors(self) -> tuple[Array, Array, Array]:
        """Each label's last level, the posterior mean of its squared noise, and the prior mean."""
        labels, mean, doubt = self._blocks.left_out(self._model)
        error = self._model.likelihood.link(labels.value) - mean
        prior = labels.spread(self._model.noise).square() * labels.copies
        noise = prior / labels.weight
        share = noise / (noise + doubt)
        found = labels.weight * share * (share * error.square().mean(1, keepdim=True) + doubt)
        parts = labels.points.index[labels.site, -1], found, prior
        level, posterior, expected = (part.numpy(force=True) for part in parts)
        return level, posterior, expected

    def _noise_factor(self, target: Target) -> float:
        """Noises that differ between levels are drawn towards the typical one, which lowers their
        mean. The labels' own errors put it right."""
        if self._errors is None:
            return 1.0
        own = np.isin(self._errors[0], target.problem.index[:, -1])
        return float(self._errors[1][own].sum() / self._errors[2][own].sum()) if own.any() else 1.0

    def _gradient(self, x: Array) -> Array:
        evidence = partial(self._blocks.total, self._model, "evidence")
        return self._sizes.evaluate(evidence, x)[1][self._free]

    def _jacobian(self, function: Callable[[Array], Array]) -> Array:
        steps = STEP * np.eye(len(self._mode))[self._free]
        moved = np.column_stack([function(self._mode + step) for step in steps])
        return np.asarray((moved - function(self._mode)[:, None]) / STEP)

    def of(self, target: Target) -> tuple[list[Key], Array, Array]:
        """The parts, each one's variance, and draws of those (parts, draws)."""
        samples = {g: self._whole_levels(target, g) for g in target.varying}

        def roots(x: Array) -> Array:
            self._sizes.set(x)
            found = self._components(target, samples)
            keys[:] = found
            return np.sqrt(np.clip(list(found.values()), 0, None))

        keys: list[Key] = []
        spread, mode = self._jacobian(roots) @ self._root, roots(self._mode)
        draws = (mode[:, None] + spread @ self._rng.standard_normal((len(self._root), DRAWS))) ** 2
        population = self._population(target)
        variances = np.r_[np.median(population), mode**2]
        return [(None, "features"), *keys], variances, np.vstack([population, draws])

    def _whole_levels(self, target: Target, grouping: int) -> Array:
        members = target.by_level(grouping, 16)
        return np.concatenate(members[:: -(-sum(map(len, members)) // ROWS)])

    def _population(self, target: Target) -> Array:
        labels = target.spaced(ROWS)
        centring = np.eye(len(labels)) - 1 / len(labels)
        mean, covariance = target.posterior(labels, target.index(labels, []), centring)
        values, vectors = np.linalg.eigh(covariance)
        errors = np.sqrt(values.clip(0))[:, None] * self._rng.standard_normal((len(values), DRAWS))
        turned = vectors.T @ mean
        cross = 2 * turned.mean(1) @ errors
        return np.asarray(
            (np.square(turned).mean(1).sum() + cross + np.square(errors).sum(0)) / len(labels)
        )

    def _covariance(self, target: Target, labels: Array, kept: list[int]) -> Array:
        points = target.points(labels, target.index(labels, kept))
        scale = target.units(target.problem.index[labels])[1]
        return np.asarray(
            self._prior.between(points, points).numpy(force=True) * np.outer(scale, scale)
        )

    def _components(self, target: Target, samples: dict[int, Array]) -> dict[Key, float]:
        """A random effect has a mean over its group's rows, and the rest varies with features."""
        found: dict[Key, float] = {}
        for g, labels in samples.items():
            above, level = target.above(g), target.problem.index[labels, g]
            K = self._covariance(target, labels, [*above, g]) - self._covariance(
                target, labels, above
            )
            same = level[:, None] == level
            means = float(np.mean((K * same).sum(1) / same.sum(1)))
            offsets = [target.units(target.index(labels, kept))[0] for kept in ([*above, g], above)]
            found[g, "levels"] = means + float(np.subtract(*offsets).var(0).mean())
            found[g, "slopes"] = float(K.diagonal().mean()) - means
        labels = target.spaced(ROWS)
        index = target.problem.index[labels]
        if not (target.within | target.within.T)[np.ix_(target.varying, target.varying)].all():
            size = partial(self._covariance, target, labels)
            own = sum(size([*target.above(g), g]) - size(target.above(g)) for g in target.varying)
            found[None, "interactions"] = float(
                (size(target.varying) - size([]) - own).diagonal().mean()
            )
        noise = self._model.noise.variance(target.points(labels, index)).numpy(force=True)
        noise = noise * self._noise_factor(target) * target.units(index)[1] ** 2
        spread = float(np.sqrt(noise.mean() / self._unit))
        eta = float(self._model.likelihood.link(torch.tensor(target.problem.value)).mean())
        return found | {(None, "noise"): self._model.likelihood.latent_noise(eta, spread)}
