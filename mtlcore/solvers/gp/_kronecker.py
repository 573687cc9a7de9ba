"""The posterior for a table, whose columns are the levels of the last grouping.

Its covariance is G ⊗ 11ᵀ + H ⊗ R + N ⊗ Σ. Here G and H are between its lines: they hold what the
columns share and what they do not. N is diagonal, and is first made I. Then eigenvectors Q of H,
and A with AᵀΣA = I and AᵀRA diagonal, make the last two terms diagonal.

The rest is a linear model beside that process. G = L Lᵀ gives it coefficients with a unit prior,
and each gap gives it one with a flat prior.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mtlcore.solvers.gp._labels import LeftOut, Observations
from mtlcore.solvers.gp._likelihoods import LOG_2PI
from mtlcore.solvers.gp._points import Points
from mtlcore.solvers.gp._posterior import BATCH, Posterior, Solver, pivoted_cholesky, whiten
from mtlcore.solvers.gp._prior import Prior


class Table(NamedTuple):
    """``Y`` is 0 in a gap, where ``site`` is -1. ``noise`` is N's diagonal. ``columns`` is Σ."""

    lines: Points
    site: Tensor
    Y: Tensor
    noise: Tensor
    columns: Tensor
    nugget: float

    @classmethod
    def of(cls, seen: Observations) -> "Table":
        assert seen.columns is not None
        (lines, line), columns = seen.points.lines, seen.columns.matrix()
        site = line.new_full((len(lines), len(columns)), -1)
        site[line, seen.points.index[:, -1]] = torch.arange(len(line)).to(line)
        first, column = site.max(1)
        noise = seen.noise[first] / columns.diagonal()[column]
        return cls(lines, site, seen.Y[site, 0] * (site >= 0), noise, columns, seen.nugget)

    def matrices(self, prior: Prior, both: Tensor) -> tuple[Tensor, ...]:
        """G, H, R, Σ and Y, once N is I. ``both`` has G and H as they are."""
        root = self.noise.rsqrt()[:, None]
        (G, H), R = both * (root * root.T), prior.terms[0].levels[-1].matrix()
        least = self.nugget * (G.diagonal().max() + H.diagonal().max() * R.diagonal())
        nugget = (least - self.columns.diagonal()).clamp_min(0)
        return G, H, R, self.columns + nugget.diag(), self.Y * root


def split(prior: Prior, a: Points, b: Points) -> Tensor:
    """G and H between two sets of lines."""
    lines = prior.on_lines()
    left = lines.features(a)
    parts = lines.parts(left, left if b is a else lines.features(b))
    stacked = torch.stack([part.expand(len(a), len(b)) for part in parts])
    return (prior.shares() @ stacked.flatten(1)).view(2, len(a), len(b))


def rotation(signal: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """s and A such that Aᵀ noise A = I and Aᵀ signal A = diag(s)."""
    inverse = whiten(torch.linalg.cholesky(noise), torch.eye(len(noise)).to(noise))
    scales, axes = torch.linalg.eigh(inverse @ signal @ inverse.T)
    return scales.clamp_min(1e-300), inverse.T @ axes


class _Factorised:
    """A name that ends in _q is in the bases Q and A. ``root`` is that of the precision of the
    linear model's coefficients, and ``beta`` is their mean."""

    def __init__(self, G: Tensor, H: Tensor, R: Tensor, S: Tensor, Y: Tensor, gaps: Tensor) -> None:
        values, self.Q = torch.linalg.eigh(H)
        self.values, (self.scales, self.A) = values.clamp_min(0), rotation(R, S)
        self.precision = 1 / (self.values[:, None] * self.scales + 1)
        self.L, self.pivots = pivoted_cholesky(G)
        self.L_q, self.ones_q, (self.line, self.column) = self.Q.T @ self.L, self.A.sum(0), gaps.T
        rank, size = self.L.shape[1], self.L.shape[1] + len(gaps)
        gram = G.new_empty(size, size)
        gram[:rank] = self.L_q.T @ self.against(self.ones_q)
        gram.diagonal()[:rank] += 1
        for column in self.column.unique():
            (at,) = torch.where(self.column == column)
            gram[rank + at] = self.Q[self.line[at]] @ self.against(self.A[column])
        self.root = torch.linalg.cholesky(gram)
        solved = self.Q.T @ Y @ self.A * self.precision
        in_gaps = (self.Q[self.line] @ solved * self.A[self.column]).sum(1)
        moment = torch.cat([self.L_q.T @ (solved @ self.ones_q), in_gaps])
        self.beta, filled = torch.cholesky_solve(moment[:, None], self.root).split(
            [rank, len(gaps)]
        )
        rest = (Y - self.L @ self.beta).index_put((self.line, self.column), -filled[:, 0], True)
        rest_q = self.Q.T @ rest @ self.A
        self.dual_q = rest_q * self.precision
        misfit = (rest_q * self.dual_q).sum() + self.beta.square().sum()
        logdet = 2 * self.root.diagonal().log().sum() - self.precision.log().sum()
        self.log_density = len(Y) * torch.linalg.slogdet(self.A).logabsdet
        self.log_density -= (misfit + logdet + (Y.numel() - len(gaps)) * LOG_2PI) / 2

    def against(self, loadings_q: Tensor) -> Tensor:
        """For the table v ⊗ loadings, Qᵀv times this is its moment for each coefficient."""
        weighted = self.precision * loadings_q
        in_gaps = self.Q[self.line].T * (weighted @ self.A.T)[:, self.column]
        return torch.cat([self.L_q * (weighted @ self.ones_q)[:, None], in_gaps], 1)


class _LogDensity(torch.autograd.Function):
    """Of a table with no gaps. Differentiating ``eigh`` would fail on equal eigenvalues."""

    @staticmethod
    def forward(ctx: Any, *matrices: Tensor) -> Tensor:
        G, H, R, S, Y = matrices
        ctx.found = _Factorised(G, H, R, S, Y, Y.new_zeros(0, 2).long())
        return torch.as_tensor(ctx.found.log_density).clone()

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, ...]:
        """Each gradient is a partial trace of (dual dualᵀ - inverse covariance) / 2."""
        f: _Factorised = ctx.found
        dual, coupling, root = f.dual_q, f.precision * f.ones_q, whiten(f.root, f.L_q.T)
        uncertain, pooled, total = root.T @ root, coupling @ f.ones_q, dual @ f.ones_q
        for_G = total.outer(total) - pooled.diag() + pooled[:, None] * uncertain * pooled
        for_H = dual * f.scales @ dual.T - (f.precision @ f.scales).diag()
        for_H += uncertain * (coupling * f.scales @ coupling.T)

        def between_columns(weights: Tensor) -> Tensor:
            found = dual.T * weights @ dual - (weights @ f.precision).diag()
            return f.A @ (found + coupling.T * (weights * uncertain.diagonal()) @ coupling) @ f.A.T

        for_R, for_S = between_columns(f.values), between_columns(torch.ones_like(f.values))
        gradients = f.Q @ for_G @ f.Q.T, f.Q @ for_H @ f.Q.T, for_R, for_S, -2 * f.Q @ dual @ f.A.T
        return tuple(outer / 2 * gradient for gradient in gradients)


def log_density(prior: Prior, table: Table, both: Tensor) -> Tensor:
    whitened: Tensor = _LogDensity.apply(*table.matrices(prior, both))
    return whitened - table.Y.shape[1] * table.noise.log().sum() / 2


@dataclass(eq=False)
class Kronecker(Solver):
    """It is exact, if all terms have the same last levels and a line's labels have one weight."""

    def condition(self, prior: Prior, seen: Observations) -> Posterior:
        return _Posterior(prior, Table.of(seen))


class _Posterior(Posterior):
    def __init__(self, prior: Prior, table: Table) -> None:
        self._prior, self._table, self._levels = prior, table, prior.terms[0].levels[-1]
        G, H, R, S, Y = table.matrices(prior, split(prior, table.lines, table.lines))
        self._f = _Factorised(G, H, R, S, Y, (table.site < 0).nonzero())
        whitening = (table.site >= 0).sum(1) * table.noise.log() / 2
        self.log_evidence = float(self._f.log_density - whitening.sum())

    def _projected(self, lines: Points) -> tuple[Tensor, Tensor]:
        """These lines' rows of L, and their covariance under H in the basis Q, both transposed."""
        f, table = self._f, self._table
        G, H = split(self._prior, table.lines, lines) * table.noise.rsqrt()[:, None]
        return whiten(f.L[f.pivots], G[f.pivots]), f.Q.T @ H

    def _lost(self, L: Tensor, H_q: Tensor, loadings_q: Tensor) -> Tensor:
        """A root of what the coefficients' uncertainty adds to the covariance, in one column."""
        moment = self._f.against(loadings_q).T @ H_q
        moment[: len(L)] -= L
        return whiten(self._f.root, moment)

    def predict(self, points: Points, variance: bool) -> tuple[Tensor, Tensor]:
        f, (lines, line) = self._f, points.lines
        columns, column = (
            points.index[:, -1].clamp_max(len(self._levels)).unique(return_inverse=True)
        )
        loadings_q = self._levels.matrix(columns) @ f.A
        mean, fall = f.Q.new_empty(len(points), 1), f.Q.new_zeros(len(points))
        for start in range(0, len(lines), BATCH):
            L, H_q = self._projected(lines[start : start + BATCH])
            (members,) = torch.where(line // BATCH == start // BATCH)
            at = line[members] - start, column[members]
            mean[members, 0] = (L.T @ f.beta + H_q.T @ f.dual_q @ loadings_q.T)[at]
            if variance:
                gained = H_q.square().T @ (f.precision @ loadings_q.square().T)
                fall[members] = gained[at] + L.square().sum(0)[at[0]]
                for c in at[1].unique():
                    rows = at[0][at[1] == c]
                    lost = self._lost(L[:, rows], H_q[:, rows], loadings_q[c])
                    fall[members[at[1] == c]] -= lost.square().sum(0)
        if not variance:
            return mean, fall
        before = [self._prior.diagonal(points[i : i + BATCH]) for i in range(0, len(points), BATCH)]
        return mean, (torch.cat(before) - fall).clamp_min(0)

    def covariance(self, a: Points, b: Points) -> Tensor:
        sides = []
        for points in (a, b):
            (lines, line), column = points.lines, points.index[:, -1]
            L, H_q = (part[:, line] for part in self._projected(lines))
            loadings_q = self._levels.matrix(column) @ self._f.A
            lost = L.new_empty(len(self._f.root), len(points))
            for at in (column == c for c in column.unique()):
                lost[:, at] = self._lost(L[:, at], H_q[:, at], loadings_q[at][0])
            sides.append((L, H_q, loadings_q, lost))
        (L, H_q, loadings_q, lost), right = sides
        result = self._prior.between(a, b) - L.T @ right[0] + lost.T @ right[3]
        for at in (a.index[:, -1] == c for c in a.index[:, -1].unique()):
            weights = (self._f.precision * loadings_q[at][0]) @ right[2].T
            result[at] -= H_q[:, at].T @ (weights * right[1])
        return result

    def left_out(self, most: int) -> LeftOut:
        """A whole line is left out at once, since a new line has no label in any column."""
        f, table = self._f, self._table
        step = -(-table.site.numel() // most)
        Q, site, noise = f.Q[::step], table.site[::step], table.noise[::step, None]
        lost = torch.stack([whiten(f.root, (Q @ f.against(row)).T).T for row in f.A], 1)
        precision = (f.A * (Q.square() @ f.precision)[:, None]) @ f.A.T - lost @ lost.mT
        covariance = torch.linalg.inv(precision + (site < 0).diag_embed())
        residual = (covariance @ (Q @ f.dual_q @ f.A.T)[..., None])[..., 0] * noise.sqrt()
        variance, seen = covariance.diagonal(dim1=1, dim2=2) * noise, site >= 0
        return LeftOut(site[seen], residual[seen][:, None], variance[seen][:, None])
