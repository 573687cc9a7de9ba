"""Offsets and scales, which take latent values to the units that the prior assumes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import digamma, polygamma

from mtlcore.solvers.gp._learning import inflation
from mtlcore.solvers.gp._likelihoods import Array

# The variance of a broad prior for an offset, in units of the scale.
FLAT = 10.0


@dataclass(frozen=True)
class Units:
    """One unit for each combination of levels of ``groupings``, which have the sizes ``shape``.

    ``offset`` is (units + 1, outputs) and ``scale`` (units + 1,). The last is for a combination
    with no labels, and its offset has the variance ``offset_variance``.
    """

    groupings: list[int]
    shape: list[int]
    offset: Array
    scale: Array
    offset_variance: float = 0.0

    @classmethod
    def shared(cls, task: Array, value: Array, weight: Array) -> "Units":
        """The scale is the deviation within tasks, so that levels far apart hide nothing."""
        count, _, variance = _moments(task, value, weight)
        _, offset, total = _moments(0 * task, value, weight)
        freedom = count.sum() - np.count_nonzero(count)
        within = count @ variance / max(1, freedom)
        return cls([], [], offset.repeat(2, 0), np.full(2, np.sqrt(within or total[0]) or 1.0))

    @classmethod
    def own(
        cls, groupings: list[int], shape: list[int], unit: Array, value: Array, weight: Array
    ) -> tuple["Units", Array]:
        """Also each unit's Occam factor: the logarithm of the prior probability of the offsets and
        scales that its labels allow. The evidence lacks it, since it takes them as given."""
        count, mean, variance = _moments(unit, value, weight, int(np.prod(shape)))
        seen, varied = count > 0, variance > 0
        logs, error = _log_scales(variance[varied], count[varied])
        centre = logs.mean() if varied.any() else np.log(cls.shared(unit, value, weight).scale[0])
        between = max(0.0, logs.var(ddof=1) - error.mean()) if len(logs) > 1 else 0.0
        offset, scale = (
            np.tile(mean[seen].mean(0), (len(seen) + 1, 1)),
            np.full(len(seen) + 1, centre),
        )
        offset[:-1][seen] = mean[seen]
        # Fewer than five labels say so little that their scale is drawn towards the others'.
        trust = np.where(count[varied] < 5, between / (between + error), 1)
        scale[:-1][varied] += trust * (logs - centre)
        occam = np.zeros(len(seen))
        occam[varied] = -((logs - centre) ** 2 / (between + error) + np.log1p(between / error)) / 2
        scale, apart = np.exp(scale), float(mean[seen].var(0).mean())
        spread = np.sqrt(apart + scale[:-1] ** 2)
        occam += stats.norm.logpdf(offset[:-1, 0], offset[-1, 0], spread)
        occam += np.log(2 * np.pi * FLAT) / 2 + np.log(scale[:-1])
        # The mean and the variance of the offsets have broad priors too.
        occam -= np.log(FLAT * seen.sum()) / seen.sum()
        apart = (apart + scale[:-1][seen].var()) * (seen.sum() + 1) / max(1, seen.sum() - 1)
        return cls(groupings, shape, offset, scale, float(apart * inflation(seen.sum() - 1))), occam

    def position(self, index: Array) -> Array:
        """Of each task's unit, from its levels."""
        levels = index[:, self.groupings]
        inside = (levels < self.shape).all(1)
        strides = np.cumprod([1, *self.shape[:0:-1]])[::-1][: len(self.shape)]
        return np.where(inside, levels @ strides, len(self.scale) - 1)


def winsorised(value: Array, unit: Array) -> Array:
    """Within each unit, no value is left beyond Tukey's far fences."""
    groups = pd.Series(value[:, 0]).groupby(unit)
    low, high = (groups.transform("quantile", q).to_numpy()[:, None] for q in (0.25, 0.75))
    reach = np.where(high > low, 3 * (high - low), np.inf)
    return value.clip(low - reach, high + reach)


def _moments(task: Array, value: Array, weight: Array, size: int = 0) -> tuple[Array, Array, Array]:
    """Each task's number of distinct labels, mean (tasks, outputs), and variance."""
    share = weight / np.bincount(task, weight)[task]
    mean = np.column_stack([np.bincount(task, share * v, size) for v in value.T])
    variance = np.bincount(task, share * np.square(value - mean[task]).mean(1), size)
    variance *= variance > 1e-28 * np.square(mean).mean(1)
    return np.bincount(task, minlength=size), mean, variance


def _log_scales(variance: Array, count: Array) -> tuple[Array, Array]:
    """Unbiased estimates of Gaussian samples' log standard deviations, and their variances."""
    half = (count - 1) / 2
    return (np.log(variance * count / 2) - digamma(half)) / 2, polygamma(1, half) / 4
