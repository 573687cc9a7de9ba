"""Leave-one-out errors, which show cheaply what other noise or likelihood is worth a fit."""

import torch
from torch import Tensor

from mtlcore.solvers.gp._composite import descend
from mtlcore.solvers.gp._learning import Extension, Learner
from mtlcore.solvers.gp._likelihoods import Likelihood
from mtlcore.solvers.gp._parts import Values, copied
from mtlcore.solvers.gp._search import maximise


class Errors:
    """Of a model with a conjugate likelihood. They stay fixed while its noise is changed."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._model = learner, learner.model
        self.labels, self._mean, self._variance = learner.blocks.left_out(learner.model)
        self._spread = self._deviations()

    def _deviations(self) -> Tensor:
        noise = self.labels.spread(self._model.noise).square()
        return (self._variance + noise * self.labels.copies / self.labels.weight).sqrt()

    def standardised(self, shift: float = 0) -> Tensor:
        return (self._model.likelihood.link(self.labels.value + shift) - self._mean) / self._spread

    def promising(self, extension: Extension) -> tuple[float, Values]:
        """What an extension of the noise would gain beyond chance, and at which values."""
        errors = self.standardised() * self._spread

        def criterion() -> float:
            deviations = self._deviations()
            return descend(-((errors / deviations).square() / 2 + deviations.log()).sum())

        level, part = self._model.noise.log_variance, extension.parts[0]
        before, density = (level.value, part.value), self._learner.density([level, part], criterion)
        needed = density.value() + extension.chance * len(part.value)
        gain = max(0.0, maximise(density, 20, 0.3, needed=needed) - needed)
        found = dict.fromkeys(extension.parts, part.value)
        level.value, part.value = before
        return gain, found

    def gain(self, kind: type[Likelihood]) -> float:
        """Of the labels' log density, under that likelihood about these predictions, at its best
        spread. It is rough, since the predictions would change too."""
        y, other = self.labels.value, copied(kind(), self._mean.device)
        ours = self._model.likelihood.log_density(y, self._mean, self._spread)
        centre, unit = (
            (self._mean.exp(), self._mean.exp() * self._spread)
            if self._model.likelihood.log_link
            else (self._mean, self._spread)
        )
        if other.log_link:
            centre, unit = (
                centre.clamp_min(y[y > 0].min() / 2 if y.any() else 1).log(),
                torch.ones_like(unit),
            )
        factors = torch.logspace(-3, 0.5, 36).tolist()
        best = max(float(other.log_density(y, centre, factor * unit).sum()) for factor in factors)
        return best - float((self._probabilities() if other.discrete else ours).sum())

    def _probabilities(self) -> Tensor:
        """The logarithm of each label's, if it was rounded to a whole number."""
        low, high = self.standardised(-0.5), self.standardised(0.5)
        # The lower tail keeps its digits.
        low, high = map(torch.special.log_ndtr, (low.minimum(-high), high.minimum(-low)))
        return high + (-(low - high).expm1()).log()

    def rounding(self, repeats: float) -> float:
        """What turns the log density of whole numbers into their log probability. It is small
        unless a deviation is below 1."""
        labels = self.labels
        spread = self._spread * (labels.weight / labels.copies).sqrt()
        density = labels.log_likelihood(self._model.likelihood, self._mean, spread)
        return float((labels.weight / repeats * self._probabilities()).sum() - density)
