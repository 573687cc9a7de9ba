"""The prior covariance: a sum of terms, each a variance × a kernel × a covariance between the
levels of each grouping."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import torch
from torch import Tensor

from mtlcore.solvers.gp._kernels import Constant, Kernel
from mtlcore.solvers.gp._parts import Hyperparameter, Part
from mtlcore.solvers.gp._points import Points

# The level that has nothing of its own. Its function is the population's.
POPULATION = -1


class Loadings(NamedTuple):
    """Two points have the covariance ``common`` + factors · factors + [same level] ``own``."""

    common: Tensor
    factors: Tensor
    own: Tensor
    level: Tensor

    def same(self, other: "Loadings") -> Tensor:
        level = self.level.where(self.level != POPULATION, -2).double()
        return torch.eq(
            level[:, None], other.level.double(), out=level.new_empty(len(level), len(other.level))
        )

    def between(self, other: "Loadings", same: Tensor | None = None) -> Tensor:
        result = self.common
        if other.own.any():
            result = result.addcmul(self.same(other) if same is None else same, other.own)
        return result.addmm(self.factors, other.factors.T) if self.factors.shape[1] else result

    def diagonal(self) -> Tensor:
        return self.common + self.factors.square().sum(1) + self.own * (self.level != POPULATION)


@dataclass(eq=False)
class Levels(Part):
    """The covariance diag(exp(``log_variance``)) + F Fᵀ, where F is ``factors``.

    An unseen level has the mean of the others' factors. The mean of their variances and the
    variance of their factors, times ``unseen``, is its own. No level's own is below ``least``.
    """

    log_variance: Hyperparameter
    factors: Hyperparameter
    unseen: float = 1.0
    least: float = 0.0

    def __len__(self) -> int:
        return len(self.log_variance.value)

    def parts(self) -> tuple[Tensor, Tensor]:
        """The diagonal and the factors."""
        return self.log_variance.value.exp().clamp_min(self.least), self.factors.value

    def loadings(self, level: Tensor) -> Loadings:
        own, F = self.parts()
        if len(level) and level.min() >= 0 and level.max() < len(own):
            return Loadings(own.new_zeros(()), F[level], own[level], level)
        centre, at = F.mean(0, keepdim=True), level.clamp_max(len(own))
        unseen = self.unseen * (own + (F - centre).square().sum(1)).mean(0, keepdim=True)
        F, own = torch.cat([F, centre])[at], torch.cat([own, unseen])[at]
        return Loadings(own.new_zeros(()), F, own, level)

    def matrix(self, level: Tensor | None = None) -> Tensor:
        """Between these levels, or all the fitted ones, and the fitted ones."""
        fitted = self.loadings(torch.arange(len(self), device=self.factors.value.device))
        return (fitted if level is None else self.loadings(level)).between(fitted)


@dataclass(eq=False, kw_only=True)
class MixedLevels(Levels):
    """The factors have the weight w, and the diagonal 1 - w. ``weight`` is the logit of w.

    Column j of the factors is weighted by 1 / j, so that a few lead and the others smooth.
    """

    weight: Hyperparameter

    def parts(self) -> tuple[Tensor, Tensor]:
        (own, F), logit = super().parts(), self.weight.value
        decay = 1 / torch.arange(1, F.shape[1] + 1).to(F)
        return own * (-logit).sigmoid(), F * (logit.sigmoid() * decay / decay.mean()).sqrt()


class Features(NamedTuple):
    """What one term needs of some points. The first loadings include the term's variance."""

    kernel: Tensor
    loadings: list[Loadings]


@dataclass(eq=False)
class Term(Part):
    """For each grouping, the covariance is s + (1 - s) × that of its ``levels``.

    ``sharing`` has the logit of each s, the share that all levels have in common.
    """

    name: str
    log_variance: Hyperparameter
    kernel: Kernel
    sharing: Hyperparameter
    levels: list[Levels]

    def features(self, points: Points, known: dict[Levels, Loadings]) -> Features:
        """``known`` keeps the loadings of levels that other terms have too."""
        logits, parts = self.sharing.value, []
        shares = torch.stack([logits, -logits], 1).sigmoid()
        shares = torch.cat([shares[:1] * self.log_variance.value.exp(), shares[1:]])
        for levels, (common, rest), level in zip(self.levels, shares, points.index.T, strict=True):
            if not rest:
                none = common.new_zeros(len(level))
                parts.append(Loadings(common, none[:, None][:, :0], none, level))
                continue
            _, F, own, _ = known[levels] = known.get(levels) or levels.loadings(level)
            parts.append(Loadings(common, F * rest.sqrt() if F.shape[1] else F, own * rest, level))
        return Features(self.kernel.features(points), parts)

    def between(self, a: Features, b: Features, same: list[Tensor]) -> Tensor:
        """It may be a single number, to be broadcast."""
        parts = [p.between(q, s) for p, q, s in zip(a.loadings, b.loadings, same, strict=True)]
        if not isinstance(self.kernel, Constant):
            parts.append(self.kernel.between(a.kernel, b.kernel))
        return reduce(torch.mul, parts if self.levels else [self.log_variance.value.exp(), *parts])

    def diagonal(self, a: Features) -> Tensor:
        result = self.kernel.diagonal(a.kernel)
        for part in a.loadings:
            result = result * part.diagonal()
        return result if self.levels else result * self.log_variance.value.exp()


@dataclass(eq=False)
class Prior(Part):
    terms: list[Term]

    def features(self, points: Points) -> list[Features]:
        known: dict[Levels, Loadings] = {}
        return [term.features(points, known) for term in self.terms]

    def parts(self, a: list[Features], b: list[Features]) -> list[Tensor]:
        """Each term's covariance between all pairs."""
        same = [p.same(q) for p, q in zip(a[0].loadings, b[0].loadings, strict=True)]
        return [term.between(p, q, same) for term, p, q in zip(self.terms, a, b, strict=True)]

    def covariance(self, a: list[Features], b: list[Features]) -> Tensor:
        """It works on a few rows at a time, so that its temporaries stay in the cache."""
        n, width = len(a[0].kernel), len(b[0].kernel)
        if n <= (height := max(64, 2**17 // max(1, width))):
            return reduce(torch.add, self.parts(a, b)).expand(n, width)
        strips = (mapped(a, partial(_rows, slice(i, i + height))) for i in range(0, n, height))
        return torch.cat([self.covariance(strip, b) for strip in strips])

    def between(self, a: Points, b: Points) -> Tensor:
        right = self.features(b)
        return self.covariance(right if b is a else self.features(a), right).contiguous()

    def diagonal(self, a: Points) -> Tensor:
        return reduce(torch.add, map(Term.diagonal, self.terms, self.features(a)))

    def shares(self) -> Tensor:
        """Each term's s for the last grouping, and its 1 - s: (2, terms)."""
        logits = torch.stack([term.sharing.value[-1] for term in self.terms])
        return torch.stack([logits, -logits]).sigmoid()

    def on_lines(self, weights: Tensor | None = None) -> "Prior":
        """Without the last grouping, and with each term's variance times its weight."""
        logs = [0] * len(self.terms) if weights is None else weights.clamp_min(1e-300).log()
        terms = [
            replace(
                term,
                log_variance=Hyperparameter(term.log_variance.value + log),
                sharing=Hyperparameter(term.sharing.value[:-1]),
                levels=term.levels[:-1],
            )
            for term, log in zip(self.terms, logs, strict=True)
        ]
        return Prior(terms)


def _rows(rows: slice, part: Tensor) -> Tensor:
    return part[rows] if part.ndim else part


def mapped(features: list[Features], function: Callable[..., Tensor]) -> list[Features]:
    return [
        Features(function(kernel), [Loadings(*map(function, part)) for part in loadings])
        for kernel, loadings in features
    ]
