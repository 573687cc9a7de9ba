"""The offered model with one likelihood and one choice of units, as it is being learned."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mtlcore.models.hierarchical._defaults import Offer
from mtlcore.models.hierarchical._layout import Layout
from mtlcore.models.hierarchical._problem import Problem, codes
from mtlcore.models.hierarchical._units import Units, winsorised
from mtlcore.solvers.gp._composite import Blocks, blocks_of
from mtlcore.solvers.gp._evidence import Block
from mtlcore.solvers.gp._labels import Labels
from mtlcore.solvers.gp._learning import Learner
from mtlcore.solvers.gp._likelihoods import Array, Count, Likelihood
from mtlcore.solvers.gp._partition import BLOCK
from mtlcore.solvers.gp._parts import copied
from mtlcore.solvers.gp._points import Transform

# Hyperparameters are learned from at most this many blocks.
MOST_BLOCKS = 24
# Labels are *tied* if two are this likely to be equal. A density at the ties can then be made as
# high as one likes, at the cost of the other labels.
TIES = 0.1


@dataclass(frozen=True)
class Setting:
    """What all candidates share. ``temper`` multiplies the evidence."""

    problem: Problem
    transform: Transform
    layout: Layout
    max_iter: int
    watch: Callable[[float], object]
    temper: float = 1.0

    @cached_property
    def log_transform(self) -> Transform:
        return self.problem.log_transform(self.transform.mean.device)

    @cached_property
    def unit(self) -> float:
        """The weight of a typical observation."""
        none = np.zeros(len(self.problem.value))
        labels = self.problem.labels(self.transform, none[:, None], none)
        return float(labels.weight.sum() / labels.copies.sum())


class Candidate:
    """``own_units`` are the groupings whose levels have their own offsets and scales."""

    def __init__(
        self,
        setting: Setting,
        kind: type[Likelihood],
        own_units: list[int],
        transform: Transform | None = None,
    ) -> None:
        self.setting, problem = setting, setting.problem
        likelihood = copied(kind(), setting.transform.mean.device)
        self.units, self._occam, power = _units(setting, likelihood, own_units)
        unit = self.units.position(problem.index)
        transform = transform or (
            setting.log_transform if likelihood.log_link else setting.transform
        )
        self.labels = problem.labels(transform, self.units.offset[unit], self.units.scale[unit])
        self.unit = 1.0 if likelihood.discrete else setting.unit
        if likelihood.discrete:
            self.labels = replace(self.labels, weight=self.labels.weight / problem.repeats)
        self.offer = Offer(setting.layout, self.labels, likelihood, own_units, power, self.unit)
        self.model, free = self.offer.model, self.offer.shapes + self.offer.sizes
        self.tied = problem.ties > TIES and kind is not Count
        self.blocks, self.is_sampled = self.in_blocks(self.labels, BLOCK), False
        learning = setting.temper, setting.max_iter, setting.watch
        self.learner = Learner(self.model, sampled(self.labels, self.blocks), free, *learning)

    def in_blocks(self, labels: Labels, size: int) -> list[Block]:
        layout = self.setting.layout
        columns = layout.shape[-1] * self.model.likelihood.conjugate
        return blocks_of(labels, columns, layout.cut, size)

    def relate_tasks(self) -> float:
        """Attempt the extensions that say how tasks differ, and give their gain."""
        layout = self.setting.layout
        joined = filter(self.learner.joins, range(layout.n_groups, len(layout.shape)))
        extensions = [each for grouping in joined for each in self.offer.similarity(grouping)]
        return sum(map(self.learner.attempt, extensions + self.offer.directions()))

    def limit_noise(self) -> None:
        """Labels that are rounded or tied would seem to have no noise, in some level or region. So
        none may have less than rounding makes, or with ties less than half of the typical noise."""
        noise, values, least = self.model.noise, self.labels.value.unique(), 0.5 * self.tied
        if len(values) > 1 and not self.model.likelihood.log_link:
            step = values.diff().min() / self.labels.scale.median()
            rounding = step**2 / 12 * self.unit / noise.log_variance.value.exp()
            least = float(rounding.clamp(least, 0.9))
        noise.least = least
        for levels in noise.levels:
            levels.least = least

    def occam(self, blocks: list[Block]) -> float:
        index = (block.labels.points.index.numpy(force=True) for block in blocks)
        return float(sum(self._occam[np.unique(self.units.position(i))].sum() for i in index))

    def on(self, blocks: list[Block]) -> Learner:
        """This model as it stands, on another candidate's sites."""
        own = [type(block)(self.labels, block.sites) for block in blocks]
        return replace(self.learner, blocks=Blocks(self.labels, own))


def sampled(labels: Labels, blocks: list[Block]) -> Blocks:
    """Evenly spaced blocks, and that of the most extreme label, which may be an outlier."""
    chosen = np.linspace(0, len(blocks) - 1, MOST_BLOCKS - 1).round().astype(int)
    values = [block.labels.value for block in blocks]
    extremes = [float((value - value.median()).abs().max()) for value in values]
    return Blocks(labels, [blocks[b] for b in np.unique([*chosen, np.argmax(extremes)])])


def _units(
    setting: Setting, likelihood: Likelihood, groupings: list[int]
) -> tuple[Units, Array, float]:
    """The units, their Occam factors, and the mean square of the labels in them, if above 1."""
    problem, shape = setting.problem, [setting.layout.shape[g] for g in groupings]
    value, weight = problem.latent(likelihood), problem.weight
    unit = Units(groupings, shape, value, weight).position(problem.index)
    if not likelihood.conjugate:
        value = winsorised(value, unit)
    if groupings:
        units, occam = Units.own(groupings, shape, unit, value, weight)
        # Predictions take each unit's estimates as exact, which costs them about one nat. On a grid
        # the units must outlast the extensions instead.
        return units, occam - (not setting.layout.is_grid), 1.0
    units = Units.shared(codes(problem.index)[1], value, weight)
    if likelihood.discrete:
        units = replace(units, scale=np.ones(2))
    power = np.average(
        np.square((value - units.offset[0]) / units.scale[0]).mean(1), weights=weight
    )
    return units, np.zeros(2), max(1.0, float(power))
