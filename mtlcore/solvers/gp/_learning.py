"""Learning a model's hyperparameters: first the simple ones, then each extension that is supported.

An extension with p hyperparameters raises the evidence by about p / 2 even if it is useless. So if
it gains g, it is adopted only to the degree 1 - p / 2g, as in James and Stein's estimator, and not
at all if that is negative.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import stats
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from mtlcore.solvers.gp._composite import Blocks
from mtlcore.solvers.gp._evidence import Model
from mtlcore.solvers.gp._likelihoods import Array
from mtlcore.solvers.gp._parts import Hyperparameter, Values, assign
from mtlcore.solvers.gp._prior import Term
from mtlcore.solvers.gp._search import Criterion, Density, Vector, maximise


@dataclass(frozen=True)
class Extension:
    """Hyperparameters that are zero until they are adopted. ``factors`` have no columns until then,
    and get at most ``rank``. ``chance`` is what each entry gains if it is useless."""

    parts: list[Hyperparameter] = field(default_factory=list)
    factors: list[Hyperparameter] = field(default_factory=list)
    rank: int = 0
    chance: float = 0.5
    terms: list[Term] = field(default_factory=list)


@dataclass
class Learner:
    """It moves the ``free`` hyperparameters. The criterion is multiplied by ``temper``, and
    ``watch`` is given it after each iteration."""

    model: Model
    blocks: Blocks
    free: list[Hyperparameter]
    temper: float
    max_iter: int
    watch: Callable[[float], object]
    criterion: str = "evidence"
    value: float = -np.inf
    _known: dict[Hyperparameter, Array] = field(default_factory=dict, init=False)

    def density(
        self, free: list[Hyperparameter] | None = None, criterion: Criterion | None = None
    ) -> Density:
        total = partial(self.blocks.total, self.model, self.criterion, self.temper)
        free = free or self.free
        return Density(criterion or total, free, [self._hessian(part) for part in free])

    def _hessian(self, part: Hyperparameter) -> Array:
        """A label says much about its noise and its level's factors, and little else."""
        if len(self._known.get(part, ())) != part.value.numel():
            noise, size = self.model.noise, part.value.numel()
            share = 1 / len(part.value) if part.value.ndim == 2 else 0.1 / max(10, size)
            share = 0.5 if part in (noise.log_variance, noise.trend) else share
            share = 0.5 / size if any(part is n.log_variance for n in noise.levels) else share
            self._known[part] = np.full(
                size, share * self.temper * self.blocks.labels.value.numel()
            )
        return self._known.setdefault(part, np.zeros(0))

    def _maximise(self, density: Density, max_iter: int, needed: float = -np.inf) -> float:
        """A stage ends when it gains less than 0.3 nats in all, or a thousandth for each site."""
        tolerance = max(0.3, 1e-3 * self.temper * len(self.blocks.labels.points))
        return maximise(density, min(max_iter, self.max_iter), tolerance, self.watch, needed)

    def settle(self, needed: float = -np.inf) -> float:
        self.value = self._maximise(self.density(), self.max_iter, needed)
        return self.value

    def attempt(
        self, extension: Extension, start: Values | None = None, held: Sequence[Hyperparameter] = ()
    ) -> float:
        """Adopt an extension as far as it is supported, and give its gain beyond chance."""
        added, terms = extension.parts + extension.factors, self.model.prior.terms
        free = [part for part in self.free if part not in held]
        base = self.density(free).value() if held else self.value
        before = {part: part.value for part in free + added}
        assign(start or {})
        self.model.prior.terms = terms + extension.terms
        self.start_factors(extension)
        needed = base + extension.chance * sum(part.value.numel() for part in added)
        value = self._maximise(self.density(free + added), self.max_iter, needed)
        if not value > needed:
            assign(before)
            self.model.prior.terms = terms
            return 0.0
        degree = (value - needed) / (value - base)
        for part, old in before.items():
            is_factor = part in extension.factors
            part.value = part.value * degree**0.5 if is_factor else old.lerp(part.value, degree)
        self.value = self._maximise(self.density(free), 1)
        return value - needed

    def start_factors(self, extension: Extension) -> None:
        """Point factors L along the directions in which L Lᵀ would raise the evidence fastest."""
        if not extension.factors:
            return
        # At L = εI, the gradient in L is 2ε times the gradient in L Lᵀ.
        for part in extension.factors:
            part.value = 1e-4 * torch.eye(len(part.value)).to(part.value)
        density = self.density(extension.factors)
        grads = torch.tensor(density(density.get())[1])
        sizes = [part.value.numel() for part in extension.factors]
        for part, grad in zip(extension.factors, grads.split(sizes), strict=True):
            gradient = grad.view_as(part.value).to(part.value)
            values, vectors = torch.linalg.eigh(gradient + gradient.T)
            start = vectors[:, -max(1, min(extension.rank, int((values > 0).sum()))) :]
            # The sign of an eigenvector is arbitrary. The heavier tail decides it here.
            part.value = start * start.pow(3).sum(0).add(1e-12).sign() * 0.2 * len(start) ** 0.5

    def _levels_met(self, grouping: int) -> Array:
        met = np.zeros((len(self.blocks.each), len(self.model.noise.levels[grouping])))
        for row, block in zip(met, self.blocks.each, strict=True):
            row[block.labels.points.index[:, grouping].numpy(force=True)] = 1
        return met

    def meets(self, grouping: int) -> bool:
        """Whether every level is in some block."""
        return bool(self._levels_met(grouping).any(0).all())

    def joins(self, grouping: int) -> bool:
        """Whether the blocks connect the levels, as they must to show a covariance between them."""
        met = self._levels_met(grouping)
        return self.meets(grouping) and bool(connected_components(met @ met.T)[0] == 1)

    def doubt(self) -> Tensor:
        """By how much to widen an unseen level's own variance, for each term and grouping.

        A variance that is estimated with df degrees of freedom makes a prediction Student's t.
        For the part K of the covariance C, df is tr(C⁻¹ K), the derivative of log det C in the
        logarithm of K's size.
        """
        terms = self.model.prior.terms
        sizes = Vector([part for term in terms for part in (term.log_variance, term.sharing)])
        criterion = partial(self.blocks.total, self.model, "log_determinant")
        grads = sizes.evaluate(criterion, sizes.get())[1].reshape(len(terms), -1)
        own = torch.stack([-term.sharing.value for term in terms]).sigmoid()
        # A level that is in several blocks would be counted in each.
        index = [block.labels.points.index.T for block in self.blocks.each]
        repeats = [
            sum(len(part.unique()) for part in parts) / len(torch.cat(parts).unique())
            for parts in zip(*index, strict=True)
        ]
        freedom = (own.numpy(force=True) * grads[:, :1] - grads[:, 1:]) / repeats
        return own.new_tensor(inflation(freedom))


def inflation(freedom: Any) -> Any:
    """The variance of the Gaussian that has the 90% interval of Student's t."""
    return (stats.t.ppf(0.95, np.maximum(freedom, 1)) / stats.norm.ppf(0.95)) ** 2
