"""The model that is offered to the labels: its terms, their hyperparameters' priors, and its
extensions. Variances and rates are logarithms, and shares are logits."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mtlcore.models.hierarchical._layout import Layout
from mtlcore.models.hierarchical._units import FLAT
from mtlcore.solvers.gp import _kernels as kernels
from mtlcore.solvers.gp import _likelihoods as likelihoods
from mtlcore.solvers.gp._evidence import Model
from mtlcore.solvers.gp._labels import Labels
from mtlcore.solvers.gp._learning import Extension
from mtlcore.solvers.gp._noise import Noise
from mtlcore.solvers.gp._parts import Hyperparameter
from mtlcore.solvers.gp._prior import Levels, MixedLevels, Prior, Term

LIKELIHOODS: dict[str, type[likelihoods.Likelihood]] = {
    "gaussian": likelihoods.Gaussian,
    "lognormal": likelihoods.LogNormal,
    "count": likelihoods.Count,
    "student": likelihoods.Student,
}
# A logit that makes a share exactly 1.
WHOLE = 1e3
# Each kernel's smoothness, where it is not learned.
KERNELS = {"auto": None, "rbf": WHOLE, "exponential": -WHOLE, "linear": None}
# Levels have at most this many factors, and only as far as each entry has this many labels.
RANK, LABELS_AN_ENTRY = 8, 4
# The degrees of freedom of a prior that is nearly Gaussian. A sampler gets lost in heavy tails.
LIGHT = 100.0


class Offer:
    """The simple ``model``, and its extensions.

    Its hyperparameters are the ``shapes`` of its kernels, and the ``sizes`` of its other parts.
    ``terms`` are all but the intercept, and that at ``nearness`` says which rows are near.
    """

    def __init__(
        self,
        layout: Layout,
        labels: Labels,
        likelihood: likelihoods.Likelihood,
        own_units: list[int],
        power: float,
        unit: float,
    ) -> None:
        """``power`` is the mean square of the process, and ``unit`` a typical label's weight."""
        self._layout, self._points = layout, labels.points
        self._new = new = partial(_hyperparameter, labels.value)
        self._levels = [self._independent(size, 0.7) for size in layout.shape]
        self._relevance = kernels.Relevance(layout.view, new((), 0, 0.3), new(layout.view.shape))
        self._damping = new((), 0, 2)
        self.varying = int(labels.points.transform.factor.count_nonzero())
        self.terms: list[Term] = []
        self.shapes: list[Hyperparameter] = []
        self.sizes: list[Hyperparameter] = []

        self._add("constant", kernels.Constant(), 0.2 * power, self.sizes)
        for grouping in layout.crossed:
            self._add_effect(grouping, 0.1 * power)
        self._slopes = len(self.terms) - (not self.varying)
        if self.varying:
            self._add("linear", self._linear(), 0.2, self.shapes)
        if curved := self.varying and layout.kernel != "linear":
            self._add("curved", self._curved(), 0.2, self.shapes)
        self.nearness = len(self.terms) - 1
        if curved and len(labels.points.row.unique()) < len(labels.points):
            self._add("row", kernels.SameRow(), 0.02, self.sizes)
        intercept = self._intercept(own_units, FLAT * power)

        level = new((), math.log(0.3 * min(1, unit)), 3, start=math.log(unit / 2))
        spread = 0.25 if layout.is_grid else 0.7
        noise = Noise(level, [self._independent(n, spread) for n in layout.shape], new((0,)))
        self.sizes += [level, *vars(likelihood).values()]
        shares_lines = layout.has_columns and len(labels.points.lines[0]) < len(labels.points)
        self._correlated = shares_lines and likelihood.conjugate and self.varying > 0
        if self._correlated and layout.is_grid:
            # Off a grid, the row term holds what the labels of a line have in common.
            noise.levels[-1].factors = new((layout.shape[-1], 1), 0.5)
            self.sizes.append(noise.levels[-1].factors)
        self.model = Model(Prior([*self.terms, intercept]), noise, likelihood)

    def _independent(self, size: int, spread: float) -> Levels:
        return Levels(self._new((size,), 0, spread), self._new((size, 0), 0, 0.5))

    def _add(
        self, name: str, kernel: kernels.Kernel, variance: float, among: list[Hyperparameter]
    ) -> None:
        size, shape = self._new((), math.log(variance), 4), (len(self._levels),)
        sharing = self._new(shape, 0, 3, start=1)
        if self._layout.is_grid:
            sharing = self._new(shape, 0, 2, freedom=LIGHT)
        among.append(size)
        self.sizes.append(sharing)
        self.terms.append(Term(name, size, kernel, sharing, self._levels))

    def _add_effect(self, grouping: int, variance: float) -> None:
        """A crossed group's own intercepts. The other terms tie them to its interactions."""
        columns = [self._layout.n_groups] * self._layout.has_columns
        size, sharing = self._new((), math.log(variance), 4), self._own([grouping, *columns])
        self.sizes.append(size)
        self.terms.append(
            Term(f"group {grouping}", size, kernels.Constant(), sharing, self._levels)
        )

    def _own(self, groupings: list[int]) -> Hyperparameter:
        """The levels of these groupings share nothing, and those of the others everything."""
        sharing = self._new((len(self._levels),), WHOLE)
        sharing.value[groupings] = -WHOLE
        return sharing

    def _linear(self) -> kernels.Linear:
        new, straight = self._new, self._layout.kernel == "linear"
        kernel = kernels.Linear(
            self._relevance,
            warp=new((), 0, 3, start=-WHOLE * straight),
            view_logits=new((self._layout.n_views,), 0, 1.5),
            tilt=new(()),
            damping=self._damping,
        )
        self.shapes += [self._relevance.units, kernel.view_logits, kernel.tilt]
        self.shapes += [kernel.warp] * (not straight)
        return kernel

    def _curved(self) -> kernels.Curved:
        new, views, smoothness = self._new, self._layout.n_views, KERNELS[self._layout.kernel]
        kernel = kernels.Curved(
            self._relevance,
            warp=new((), 0, 3),
            log_rates=new((views,), -math.log(views), 2),
            smoothness=new((), 1, 3, start=smoothness),
            offsets=new((views * (views > 1),), -1, 2),
        )
        self.shapes += [kernel.warp, kernel.log_rates, kernel.offsets]
        self.shapes += [kernel.smoothness] * (smoothness is None)
        return kernel

    def _intercept(self, own_units: list[int], variance: float) -> Term:
        """A broad prior for each offset that was taken out of the labels."""
        levels = [replace(levels, unseen=0.0) for levels in self._levels]
        size = self._new((), math.log(variance))
        return Term("intercept", size, kernels.Constant(), self._own(own_units), levels)

    def level_sizes(self) -> list[Extension]:
        """For each grouping, a variance for each level's noise, and one for its deviations."""
        pairs = zip(self.model.noise.levels, self._levels, strict=True)
        return [Extension([a.log_variance, b.log_variance]) for a, b in pairs if len(a) > 1]

    def trend(self) -> list[Extension]:
        """Noise that varies along the features. A variance takes more labels to learn than a mean,
        and an error in it makes intervals too narrow."""
        trend, width = self.model.noise.trend, 2 * len(self._layout.view)
        if not self.varying or len(self._points) < 4 * LABELS_AN_ENTRY * width:
            return []
        trend.value = trend.value if len(trend.value) else trend.value.new_zeros(width)
        return [Extension([trend], chance=1.0)]

    def relevance(self, chance: float) -> list[Extension]:
        """A weight for each feature."""
        worth = 1 < self.varying <= len(self._points) / LABELS_AN_ENTRY
        return [Extension([self._relevance.log_weight, self._damping], chance=chance)] * worth

    def similarity(self, grouping: int) -> list[Extension]:
        """A covariance between a grouping's levels, and between their noises in one line."""
        levels, n = self._levels[grouping], len(self._points)
        factors, last = [levels.factors], grouping == len(self._levels) - 1
        if last and self._correlated and not self._layout.is_grid:
            factors.append(self.model.noise.levels[-1].factors)
        rank = min(RANK, len(levels) // 2, n // (LABELS_AN_ENTRY * len(levels) * len(factors)) - 1)
        return [
            Extension([levels.log_variance] * (not levels.log_variance.value.any()), factors, rank)
        ] * (rank > 0)

    def sampled(self, grouping: int) -> MixedLevels:
        """The covariance of a grid's axis that is sampled. It starts with small random factors."""
        size, new = len(self._levels[grouping]), partial(self._new, freedom=LIGHT)
        factors, rng = new((size, RANK), 0, RANK**-0.5), np.random.default_rng(grouping)
        factors.value = factors.value.new_tensor(rng.normal(0, 0.3 * factors.scale, (size, RANK)))
        return MixedLevels(new((size,), 0, 0.7), factors, weight=new((), 1.5, 1.5))

    def directions(self) -> list[Extension]:
        """A low-rank covariance of the intercepts and slopes of the longest grouping's levels.

        It is learned from the levels, a few of which are always unusual, so chance gains more.
        """
        size, longest = len(self._layout.view) + 1, self._layout.longest
        enough = min(len(self._points) // size, self._layout.shape[longest]) // LABELS_AN_ENTRY
        kernel = kernels.Directions(self._new((size, 0), 0, 0.5))
        sharing = Hyperparameter(self.terms[self._slopes].sharing.value.clone())
        sharing.value[longest] = -WHOLE
        term = Term("directions", self._new(()), kernel, sharing, self._levels)
        offered = enough > 0 and self.varying > 0
        return [Extension([], [kernel.factors], min(4, size, enough), 1.0, [term])] * offered


def _hyperparameter(
    like: Tensor,
    shape: tuple[int, ...] | torch.Size,
    centre: float = 0.0,
    scale: float = 1.0,
    start: float | None = None,
    freedom: float = 4.0,
) -> Hyperparameter:
    value = like.new_full(shape, centre if start is None else start)
    return Hyperparameter(value, centre, scale, freedom)
