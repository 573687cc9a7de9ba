"""Learning a candidate for real targets in stages, with the evidence that each stage gains."""

from dataclasses import replace

import numpy as np

from mtlcore.models.hierarchical._averaging import burn_in
from mtlcore.models.hierarchical._candidate import Candidate
from mtlcore.models.hierarchical._errors import Errors
from mtlcore.models.hierarchical._scans import scan_features, scan_rates
from mtlcore.solvers.gp._composite import Blocks
from mtlcore.solvers.gp._evidence import TableBlock
from mtlcore.solvers.gp._learning import Extension
from mtlcore.solvers.gp._likelihoods import Likelihood

# A likelihood or a choice of units replaces a plainer one if its log evidence is this much higher.
ODDS = 3.0


class Trial:
    """``simple`` is the log evidence of a candidate's simple form, and ``gain`` what extensions add
    to that beyond chance. For ``whole`` numbers both are of probabilities, not densities.
    ``penalty`` is by how much it must beat the first trial."""

    def __init__(self, candidate: Candidate, whole: bool, penalty: float = 0.0) -> None:
        self.candidate, self._learner, self._whole = candidate, candidate.learner, whole
        self.kind = type(candidate.model.likelihood)
        self.simple, self.gain, self.penalty, self._rounding = -np.inf, 0.0, penalty, 0.0
        # On a grid, uneven noise would take up interactions that are yet to be found.
        self._noise_waits = candidate.setting.layout.is_grid or candidate.tied
        self._start = [part.value for part in self._learner.free]
        self._errors: list[Errors] = []

    @property
    def score(self) -> float:
        return self.simple + self.gain - self.penalty

    @property
    def narrow(self) -> float:
        """What a closer look might still gain: a tenth of a nat for each site."""
        return len(self._learner.blocks.labels.points) / 10

    def settle(self, needed: float = -np.inf) -> None:
        """Learn the simple form and, if it reaches ``needed``, the sizes of the levels."""
        if self._learner.settle(needed - self._rounding) > needed - self._rounding:
            scan_rates(self.candidate)
            self._start = [part.value for part in self._learner.free]
            self.candidate.limit_noise()
            self._observe()
            self.simple = self._learner.value + self._rounding
            if not self._noise_waits:
                self._try_noises(self.candidate.offer.level_sizes())

    def resume(self, max_iter: int) -> None:
        """Move a candidate that has its extensions, of which those of the noise stay free."""
        learner, offer = self._learner, self.candidate.offer
        noises = [] if self.candidate.tied else offer.level_sizes() + offer.trend()
        learner.free = learner.free + [
            part for each in noises if each.parts[0].value.any() for part in each.parts
        ]
        self.candidate.limit_noise()
        learner.value = replace(learner, max_iter=min(max_iter, learner.max_iter)).settle()

    def with_new_noises(self) -> Candidate:
        """New levels may show that the noise differs between levels."""
        self._observe()
        self._try_noises(self.candidate.offer.level_sizes() if self._errors else [])
        return self.finished()

    def _observe(self) -> float:
        """Take the errors as the model now stands, and give the change in their rounding."""
        before = self._rounding
        if self.kind.conjugate:
            self._errors.append(errors := Errors(self._learner))
            repeats = self.candidate.setting.problem.repeats
            self._rounding = errors.rounding(repeats) if self._whole else 0.0
        return self._rounding - before

    def trend(self) -> float:
        """What a trend in the noise promises."""
        extensions = self.candidate.offer.trend() if self._errors else []
        return sum(self._errors[-1].promising(extension)[0] for extension in extensions)

    def suggests(self, kind: type[Likelihood]) -> bool:
        """Whether the errors make that likelihood worth a fit."""
        if self.candidate.tied and not kind.discrete:
            return False
        if kind.log_link:
            # Over a wide range, errors at its low end say nothing about a log link.
            if not self._errors or self.candidate.setting.problem.skewness > 1:
                return True
            return self._errors[0].gain(kind) > -self.narrow
        if not self._errors:
            return False
        # Uneven noise looks like heavy tails too, and an outlier may hide in its level's noise.
        first, last = self._errors[0].gain(kind), self._errors[-1].gain(kind)
        # A table would lose its correlated noise and its fast solver, so it needs a clear gain.
        table = isinstance(self._learner.blocks.each[-1], TableBlock)
        best = max(first - self.gain / 2, last)
        return best > (self.narrow if table else ODDS) and best > self.trend() / 2

    def challenged(self, rival: Candidate) -> "Trial":
        """The rival's trial, which ends as soon as it cannot win. Both are judged on the rival's
        blocks, which either can afford."""
        blocks, discrete = rival.learner.blocks.each, rival.model.likelihood.discrete
        # A model of counts predicts only what can happen, so it is the plainer one.
        bar = (-ODDS if discrete else ODDS) + self.candidate.occam(blocks) - rival.occam(blocks)
        if [len(b.sites) for b in blocks] != [len(b.sites) for b in self._learner.blocks.each]:
            bar += np.nan_to_num(self.candidate.on(blocks).density().value() - self._learner.value)
        other = Trial(rival, self._whole, self.penalty + bar)
        other._rounding = 0.0 if discrete else self._rounding
        other._start_from(self)
        needed, same = self.simple + bar, other.kind is self.kind
        # Units that are better show it at once.
        if not same or other._learner.density().value() + other._rounding >= needed:
            other.settle(needed)
        return other

    def _start_from(self, other: "Trial") -> None:
        """Take its simple hyperparameters, if they are better than the first guesses."""
        density = self.candidate.on(self._learner.blocks.each[:1]).density()
        fresh, value = density.get(), density.value()
        for part, start in zip(self._learner.free, other._start, strict=False):
            part.value = start if start.shape == part.value.shape else part.value
        if density.value() < value:
            density.set(fresh)

    def extend(self) -> None:
        before, offer = self.gain, self.candidate.offer
        for extension in offer.relevance(chance=0.5):
            errors = self._errors[-1] if self._errors else None
            start = scan_features(self.candidate, extension, errors)
            self.gain += self._learner.attempt(extension, start)
        if self.candidate.setting.layout.is_grid:
            self._try_noises(offer.trend())
            self.gain += burn_in(self.candidate) + self._observe()
            if self.candidate.is_sampled:
                return
        self.gain += self.candidate.relate_tasks()
        if self.gain > before:
            self.gain += self._observe()
        # Noise comes last, since it would take up any signal that the prior has yet to find.
        sizes = offer.level_sizes() if self.gain > before or self._noise_waits else []
        self._try_noises(sizes + offer.trend())

    def _try_noises(self, extensions: list[Extension]) -> None:
        """One that is adopted stays free, under a prior as wide as the labels show it to be. With
        ties it does not, and the typical noise is held meanwhile, so that neither can collapse."""
        learner, tied = self._learner, self.candidate.tied
        for extension in (each for each in extensions if each.parts[0] not in learner.free):
            promise, start = self._errors[-1].promising(extension) if self._errors else (1, {})
            held = [learner.model.noise.log_variance] * tied
            if promise and (gain := learner.attempt(extension, start, held)):
                for part in extension.parts:
                    part.scale = float(part.value.square().mean().sqrt().clamp_min(0.1))
                learner.free = [*dict.fromkeys(learner.free + extension.parts * (not tied))]
                learner.value = learner.density().value()
                self.gain += gain + self._observe()

    def finished(self) -> Candidate:
        """Levels that were in none of the learner's blocks get their sizes too."""
        candidate, learner, noise = self.candidate, self._learner, self.candidate.model.noise
        sizes = [part for each in candidate.offer.level_sizes() for part in each.parts]
        free = [part for part in sizes if part in learner.free]
        if free and not all(map(learner.meets, range(len(noise.levels)))):
            every = Blocks(candidate.labels, candidate.blocks)
            replace(learner, blocks=every, free=free, max_iter=6).settle()
        if not noise.trend.value.any():
            noise.trend.value = noise.trend.value[:0]
        return candidate
