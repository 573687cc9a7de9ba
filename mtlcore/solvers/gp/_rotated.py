"""The posterior for a complete table with too many lines for an eigendecomposition.

Its columns are rotated to be nearly independent, and each is then solved in blocks. If all terms
have the same sharing, they are wholly independent.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from mtlcore.solvers.gp._blocked import Blocked
from mtlcore.solvers.gp._kronecker import Table, rotation
from mtlcore.solvers.gp._labels import LeftOut, Observations
from mtlcore.solvers.gp._points import Points
from mtlcore.solvers.gp._posterior import Posterior, Solver
from mtlcore.solvers.gp._prior import Prior


@dataclass(eq=False)
class Rotated(Solver):
    """``share`` is the sharing for which the rotation is exact, and ``lines`` solves a column."""

    share: float
    lines: Blocked

    def condition(self, prior: Prior, seen: Observations) -> Posterior:
        return _Posterior(self, prior, Table.of(seen))


class _Posterior(Posterior):
    def __init__(self, plan: Rotated, prior: Prior, table: Table) -> None:
        self._prior, self._table, self._share = prior, table, plan.share
        self._levels = prior.terms[0].levels[-1]
        R = self._levels.matrix()
        self._scales, self._A = rotation(plan.share + (1 - plan.share) * R, table.columns)
        weights = torch.stack([self._A.sum(0).square(), (self._A.T @ R @ self._A).diagonal()], 1)
        self._columns = [
            plan.lines.condition(
                prior.on_lines(w),
                Observations(table.lines, y[:, None], table.noise, None, table.nugget),
            )
            for w, y in zip(weights @ prior.shares(), (table.Y @ self._A).T, strict=True)
        ]
        self.log_evidence = sum(column.log_evidence for column in self._columns)
        self.log_evidence += len(table.Y) * float(torch.linalg.slogdet(self._A).logabsdet)

    def _weights(self, points: Points) -> Tensor:
        """The regression of each point's column on the rotated ones."""
        between = self._share + (1 - self._share) * self._levels.matrix(points.index[:, -1])
        return between @ self._A / self._scales

    def _rest(self, points: Points) -> tuple[Prior, Tensor, Tensor]:
        """What that regression leaves has the covariance H ⊗ (R - factors factorsᵀ). It is zero for
        a fitted column. This gives H's prior, the factors, and R's diagonal."""
        column = points.index[:, -1]
        root = torch.linalg.cholesky(self._levels.matrix())
        factors = torch.linalg.solve_triangular(root, self._levels.matrix(column).T, upper=False).T
        unseen = root.new_tensor([term.levels[-1].unseen for term in self._prior.terms])
        own = self._prior.on_lines(self._prior.shares()[1] * unseen)
        return own, factors, self._levels.loadings(column).diagonal()

    def predict(self, points: Points, variance: bool) -> tuple[Tensor, Tensor]:
        (lines, line), weights = points.lines, self._weights(points)
        means, variances = zip(*(c.predict(lines, variance) for c in self._columns), strict=True)
        mean = (torch.cat(means, 1)[line] * weights).sum(1, keepdim=True)
        total = (torch.stack(variances, 1)[line] * weights.square()).sum(1)
        if variance:
            own, factors, before = self._rest(points)
            total += own.diagonal(lines)[line] * (before - factors.square().sum(1)).clamp_min(0)
        return mean, total

    def covariance(self, a: Points, b: Points) -> Tensor:
        # The order of b's lines is kept, since its first one chooses the block.
        left, right = (Points(p.transform, p.rows, p.row, p.index[:, :-1]) for p in (a, b))
        return self._mixed(a, b, left, right, joint=False)

    def joint(self, points: Points) -> Tensor:
        lines = Points(points.transform, points.rows, points.row, points.index[:, :-1])
        return self._mixed(points, points, lines, lines, joint=True)

    def _mixed(self, a: Points, b: Points, left: Points, right: Points, joint: bool) -> Tensor:
        (own, first, _), (_, second, _) = self._rest(a), self._rest(b)
        loadings = [self._levels.loadings(points.index[:, -1]) for points in (a, b)]
        result = own.between(left, right) * (loadings[0].between(loadings[1]) - first @ second.T)
        for column, u, v in zip(self._columns, self._weights(a).T, self._weights(b).T, strict=True):
            result += u.outer(v) * (column.joint(left) if joint else column.covariance(left, right))
        return result

    def left_out(self, most: int) -> LeftOut:
        found = [column.left_out(most // len(self._columns)) for column in self._columns]
        back = torch.linalg.inv(self._A)
        residual = torch.cat([part.residual for part in found], 1) @ back
        variance = torch.cat([part.variance for part in found], 1) @ back.square()
        sites = self._table.site[found[0].sites]
        return LeftOut(sites.ravel(), residual.reshape(-1, 1), variance.reshape(-1, 1))
