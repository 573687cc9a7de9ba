"""Labels, and the Gaussian pseudo-observations that stand for them.

A *site* is a distinct row of features together with a task. Inference sees one pseudo-observation
at each, the mean of its labels', so replicates cost nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mtlcore.solvers.gp._likelihoods import LOG_2PI, Likelihood
from mtlcore.solvers.gp._noise import Noise
from mtlcore.solvers.gp._points import Points
from mtlcore.solvers.gp._prior import Levels

# With less noise than this share of its variance, a matrix could be singular but for rounding.
NUGGET = 1e-11


class Observations(NamedTuple):
    """``Y`` is (sites, outputs), and ``noise`` has each site's variance. ``columns`` correlates
    the noise of the sites in one line. No noise is below ``nugget`` times its prior variance."""

    points: Points
    Y: Tensor
    noise: Tensor
    columns: Levels | None = None
    nugget: float = NUGGET

    def take(self, sites: Tensor) -> "Observations":
        return self._replace(points=self.points[sites], Y=self.Y[sites], noise=self.noise[sites])

    def added_to(self, K: Tensor) -> Tensor:
        """K plus the covariance of the noise."""
        if self.columns is None or not self.columns.factors.value.shape[1]:
            return _AddDiagonal.apply(K, self.noise, self.nugget)
        line, loadings = self.points.lines[1], self.columns.loadings(self.points.index[:, -1])
        root = (self.noise / loadings.diagonal()).sqrt()
        noise = loadings.between(loadings) * (line[:, None] == line) * root * root[:, None]
        return _AddDiagonal.apply(K + noise, 0 * self.noise, self.nugget)


class _AddDiagonal(torch.autograd.Function):
    """It adds at least ``nugget`` of each variance."""

    @staticmethod
    def forward(ctx: Any, K: Tensor, diagonal: Tensor, nugget: float) -> Tensor:
        result = K.clone(memory_format=torch.contiguous_format)
        ctx.raised, ctx.nugget = diagonal < (least := nugget * K.diagonal()), nugget
        result.diagonal().add_(least.where(ctx.raised, diagonal))
        return result

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor, None]:
        along = outer.diagonal()
        if ctx.raised.any():
            outer = outer + (ctx.nugget * along * ctx.raised).diag()
        return outer, along * ~ctx.raised, None


@dataclass(frozen=True)
class Labels:
    """Distinct labels, whose latent values are ``offset`` + ``scale`` × the process at their sites.

    ``value`` and ``offset`` are (labels, outputs). ``weight`` and ``scale`` are (labels, 1).
    """

    points: Points
    site: Tensor
    value: Tensor
    weight: Tensor
    offset: Tensor
    scale: Tensor

    def take(self, sites: Tensor) -> "Labels":
        place = self.site.new_full((len(self.points),), -1)
        place[sites] = torch.arange(len(sites)).to(place)
        kept = place[self.site] >= 0
        parts = (part[kept] for part in (self.value, self.weight, self.offset, self.scale))
        return Labels(self.points[sites], place[self.site[kept]], *parts)

    def sums(self, values: Tensor) -> Tensor:
        return values.new_zeros(len(self.points), values.shape[1]).index_add(0, self.site, values)

    @cached_property
    def copies(self) -> Tensor:
        """How many observations each label is. Copies of a site's only value count as one, of
        greater precision. They would otherwise prove that there is no noise."""
        alone = self.sums(torch.ones_like(self.weight))[self.site] == 1
        return self.weight.clamp_min(1).masked_fill(alone, 1)

    def latent(self, f: Tensor) -> Tensor:
        return self.offset + self.scale * f[self.site]

    def spread(self, noise: Noise) -> Tensor:
        return self.scale * noise.variance(self.points).sqrt()[self.site, None]

    def _linearised(
        self, likelihood: Likelihood, spread: Tensor, f: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each label's pseudo-observation less f, and its precision, in the process's units."""
        step, deviation = likelihood.linearise(self.value, self.latent(f), spread)
        return step / self.scale, self.weight * (self.scale / deviation).square()

    def pseudo(self, likelihood: Likelihood, spread: Tensor, f: Tensor) -> Observations:
        step, each = self._linearised(likelihood, spread, f)
        precision = self.sums(each)
        return Observations(
            self.points, f + self.sums(each * step) / precision, 1 / precision[:, 0]
        )

    def zeros(self) -> Tensor:
        return self.value.new_zeros(len(self.points), self.value.shape[1])

    def observe(
        self, likelihood: Likelihood, noise: Noise, f: Tensor | None = None
    ) -> tuple[Observations, Tensor]:
        """The pseudo-observations at f, and what turns their evidence into that of the labels."""
        spread, f = self.spread(noise), self.zeros() if f is None else f
        seen = self.pseudo(likelihood, spread, f)._replace(columns=noise.levels[-1])
        at, variance = seen.Y if likelihood.conjugate else f, seen.noise[:, None]
        theirs = -(variance.log() + LOG_2PI + (seen.Y - at).square() / variance).sum() / 2
        return seen, self.log_likelihood(likelihood, self.latent(at), spread) - theirs

    def log_likelihood(self, likelihood: Likelihood, eta: Tensor, spread: Tensor) -> Tensor:
        found = likelihood.log_density(self.value, eta, spread)
        if likelihood.discrete:
            return (self.weight * found).sum()
        peak = likelihood.log_density(self.value, likelihood.link(self.value), spread)
        peaks = self.copies * (peak + (self.weight / self.copies).log() / 2)
        return (self.weight * (found - peak) + peaks).sum()

    def left_out(
        self, likelihood: Likelihood, seen: Observations, found: "LeftOut"
    ) -> tuple["Labels", Tensor, Tensor]:
        """The labels of the sites that were left out, with the mean and variance of each one's
        latent value without one observation of it."""
        part, sites = self.take(found.sites), seen.take(found.sites)
        kept = sites.noise[:, None] / found.variance
        f = sites.Y - kept * found.residual
        # Only the ratios of precisions within a site matter here, so any spread serves.
        step, each = part._linearised(likelihood, part.scale, f)
        copies = part.weight.clamp_min(1) if likelihood.discrete else part.copies
        share, kept = each / copies / part.sums(each)[part.site], kept[part.site]
        remaining = 1 - share + share * kept
        mean = f[part.site] + step - step / remaining
        variance = (sites.noise[part.site, None] * (1 - kept) / remaining).clamp_min(0)
        return part, part.offset + part.scale * mean, part.scale**2 * variance


class LeftOut(NamedTuple):
    """Some sites, and the error (sites, outputs) and its variance (sites, 1) in predicting each
    one's pseudo-observation from the others'."""

    sites: Tensor
    residual: Tensor
    variance: Tensor


@torch.no_grad()
def mode(
    labels: Labels,
    likelihood: Likelihood,
    noise: Noise,
    smooth: Callable[[Observations], Tensor],
    start: Tensor | None,
    tolerance: float,
) -> Tensor:
    """The posterior mode at the sites, by Newton's method. ``smooth`` gives the posterior mean for
    some pseudo-observations. It ends when a typical step is ``tolerance`` of their deviations."""
    f, spread = labels.zeros() if start is None else start, labels.spread(noise)
    if start is None and likelihood.log_link:
        guess = (likelihood.link(labels.value) - labels.offset) / labels.scale
        f = labels.sums(labels.weight * guess) / labels.sums(labels.weight)
    for _ in range(50):
        seen = labels.pseudo(likelihood, spread, f)
        step = smooth(seen) - f
        # An exponential's tangent overshoots.
        f = f + (step.clamp(-2, 2) if likelihood.discrete else step)
        if (step[:, 0].square() / seen.noise).mean() < tolerance**2:
            break
    return f
