"""A fitted Gaussian process: plain arrays, and the posteriors that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mtlcore.solvers.gp._evidence import Model
from mtlcore.solvers.gp._labels import Observations
from mtlcore.solvers.gp._likelihoods import Array
from mtlcore.solvers.gp._parts import Part
from mtlcore.solvers.gp._points import Points, Transform
from mtlcore.solvers.gp._posterior import BATCH, Posterior, Solver
from mtlcore.solvers.gp._prior import Prior


@dataclass(eq=False)
class Draw(Part):
    """A model with its hyperparameters, and the pseudo-observations at its posterior mode."""

    model: Model
    Y: Tensor
    noise: Tensor


@dataclass(eq=False)
class Process(Part):
    """An equal mixture of ``draws``, at the sites with these rows of ``X`` and this ``index``.

    ``doubt`` widens an unseen level's own variance, for each term and grouping. ``nugget``
    is the observations'.
    """

    transform: Transform
    X: Tensor
    row: Tensor
    index: Tensor
    solver: Solver
    draws: list[Draw]
    doubt: Tensor
    nugget: float = 0.0

    def points(self, X: Array, row: Array, index: Array) -> Points:
        parts = (
            torch.tensor(np.ascontiguousarray(part), device=self.X.device)
            for part in (X, row, index)
        )
        return self.transform.points(*parts)

    @cached_property
    def conditioned(self) -> list["Conditioned"]:
        sites = self.transform.points(self.X, self.row, self.index)
        return [Conditioned(self, draw, sites) for draw in self.draws]


class Conditioned:
    """One draw's posterior. ``widened`` is its prior with the doubt about unseen levels."""

    def __init__(self, process: Process, draw: Draw, sites: Points) -> None:
        self.model, self._solver = draw.model, process.solver
        columns = draw.model.noise.levels[-1]
        self.seen = Observations(sites, draw.Y, draw.noise, columns, process.nugget)
        self.widened = Prior([])
        for term, doubt in zip(draw.model.prior.terms, process.doubt.tolist(), strict=True):
            pairs = zip(term.levels, doubt, strict=True)
            levels = [replace(levels, unseen=levels.unseen * more) for levels, more in pairs]
            self.widened.terms.append(replace(term, levels=levels))

    @cached_property
    def posterior(self) -> Posterior:
        return self._solver.condition(self.model.prior, self.seen)

    def doubt(self, points: Points) -> Tensor:
        """What it adds to each point's variance."""
        sizes = points.index.new_tensor([len(levels) for levels in self.model.noise.levels])
        (unseen,) = torch.where((points.index >= sizes).any(1))
        more = _batched(
            lambda a: self.widened.diagonal(a) - self.model.prior.diagonal(a), points[unseen]
        )
        return more.new_zeros(len(points)).index_put((unseen,), more.clamp_min(0))

    def doubt_between(self, a: Points, b: Points) -> Tensor:
        return self.widened.between(a, b) - self.model.prior.between(a, b)

    def noise(self, points: Points) -> Tensor:
        return _batched(self.model.noise.variance, points)


def _batched(function: Callable[[Points], Tensor], points: Points) -> Tensor:
    starts = range(0, len(points) or 1, BATCH)
    return torch.cat([function(points[start : start + BATCH]) for start in starts])
