"""Other starts for the curved kernel.

What varies faster than that kernel looks like noise, and no gradient says otherwise. So the noise
is given to the kernel at each higher rate, and one block's evidence says whether that is better.
"""

from collections.abc import Iterator

import numpy as np
import torch

from mtlcore.models.hierarchical._candidate import Candidate
from mtlcore.models.hierarchical._errors import Errors
from mtlcore.solvers.gp._kernels import Curved
from mtlcore.solvers.gp._learning import Extension
from mtlcore.solvers.gp._likelihoods import Array
from mtlcore.solvers.gp._parts import Values, assign


def scan_rates(candidate: Candidate) -> None:
    """With all the features, up to the rate at which neighbouring rows are unrelated."""
    learner, features = candidate.learner, candidate.offer.varying
    fastest = 2 * np.log(len(learner.blocks.each[0].sites)) / features if features else 0
    if start := _best(candidate, _faster(candidate, np.arange(1, fastest + 1))):
        before, value = {part: part.value for part in learner.free}, learner.value
        assign(start)
        if learner.settle(value) < value:
            assign(before)
            learner.value = value


def scan_features(candidate: Candidate, relevance: Extension, errors: Errors | None) -> Values:
    """With one feature at a time, of the three along which the errors change most smoothly."""
    if errors is None:
        return _woken(candidate)
    labels, standard = errors.labels, errors.standardised()[:, 0]
    along = standard[labels.points.standard[labels.site].argsort(dim=0, stable=True)]
    # The correlation between neighbours' errors, in standard errors.
    z = (along[1:] * along[:-1]).sum(0) / standard.square().sum() * len(standard) ** 0.5
    weights = relevance.parts[0]
    starts = (
        start | {weights: torch.zeros_like(z).index_fill(0, feature, 6)}
        for feature in z.argsort(descending=True)[:3]
        if z[feature] > 3
        for start in _faster(candidate, np.arange(1, 10))
    )
    return _best(candidate, starts) or _woken(candidate)


def _woken(candidate: Candidate) -> Values:
    """Many useless features may have switched the kernel off, and then no weight has a gradient."""
    noise = candidate.model.noise.log_variance
    term = candidate.offer.terms[candidate.offer.nearness]
    least = noise.value - np.log(4 * candidate.unit)
    if not isinstance(term.kernel, Curved) or term.log_variance.value > least:
        return {}
    rates = term.kernel.log_rates
    return {term.log_variance: least, rates: torch.full_like(rates.value, rates.centre)}


def _faster(candidate: Candidate, log_rates: Array) -> Iterator[Values]:
    term = candidate.offer.terms[candidate.offer.nearness]
    noise = candidate.model.noise.log_variance
    if not isinstance(kernel := term.kernel, Curved):
        return
    size = term.log_variance.value.logaddexp(noise.value - np.log(candidate.unit))
    start = {term.log_variance: size, noise: noise.value - 2}
    if kernel.smoothness in candidate.learner.free:
        start[kernel.smoothness] = torch.full_like(size, 4)
    for log_rate in log_rates:
        yield start | {kernel.log_rates: torch.full_like(kernel.log_rates.value, log_rate)}


def _best(candidate: Candidate, starts: Iterator[Values]) -> Values:
    """It is empty if none beats the model as it stands."""
    if not (listed := list(starts)):
        return {}
    density, values = candidate.on(candidate.learner.blocks.each[:1]).density(), []
    for start in (listed := [{}, *listed]):
        before = assign(start)
        values.append(density.value())
        assign(before)
    return listed[int(np.argmax(values))]
