"""On a grid, hyperparameters are sampled from their posterior, and predictions averaged over them.

A product of similarities can fit almost any labels, so its maximum would overfit. And a search for
it often ends at a local one, which takes an interaction of several axes for noise.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mtlcore.models.hierarchical._candidate import Candidate
from mtlcore.solvers.gp._composite import Blocks
from mtlcore.solvers.gp._evidence import Model
from mtlcore.solvers.gp._kernels import Constant
from mtlcore.solvers.gp._parts import assign
from mtlcore.solvers.gp._search import langevin

# Draws are made on blocks of this many sites, or fewer if there are several terms.
SITES = 1300
# Each draw keeps a factorisation, so there are fewer if those would hold too many numbers.
DRAWS, NUMBERS = 20, 6e7


def burn_in(candidate: Candidate) -> float:
    """Bring the sampler to the posterior, and estimate the rise in the log evidence. If there is
    none, a candidate with features is left as it was.

    The simple model may have taken interactions for noise, so no term starts far below the noise,
    and the constant one starts above it. The factors move first and alone, or the noise would take
    that variance back before they found a use for it.
    """
    learner, offer, noise = candidate.learner, candidate.offer, candidate.model.noise
    levels, shape = offer.terms[0].levels, candidate.setting.layout.shape
    axes = [g for g, size in enumerate(shape) if size > 1 and learner.meets(g)]
    mixed = {g: offer.sampled(g) for g in axes}
    free = [part for m in mixed.values() for part in (m.factors, m.log_variance, m.weight)]
    free += learner.free + [noise.levels[g].log_variance for g in axes if not candidate.tied]
    before, plain = {part: part.value for part in free}, list(levels)

    levels[:] = [mixed.get(g, each) for g, each in enumerate(plain)]
    for term in offer.terms:
        share = 2 if isinstance(term.kernel, Constant) else 1 / 4
        least = noise.log_variance.value + np.log(share / candidate.unit)
        if term.log_variance.value < least:
            assign({term.log_variance: least, term.sharing: 0 * term.sharing.value})
    for moved in ([each.factors for each in mixed.values()] or free, free):
        values = [*langevin(density := learner.density(moved), _steps(candidate), learner.watch)]
    # The log evidence lies between the mean criterion, and that minus the divergence.
    gain = np.mean(values[len(values) * 3 // 4 :]) - density.divergence() / 2 - learner.value
    candidate.is_sampled = bool(gain > 0) or not offer.varying
    if candidate.is_sampled:
        learner.free = free
        return float(gain)
    levels[:] = plain
    assign(before)
    return 0.0


def draws(candidate: Candidate) -> Iterator[Model]:
    """The candidate's model, as it stands at evenly spaced steps.

    They see the labels that the burn-in saw. A level with none would forget its factors.
    """
    labels, n_steps = candidate.learner.blocks.labels, 2 * _steps(candidate)
    blocks = candidate.in_blocks(labels, int(SITES / len(candidate.offer.terms) ** 0.5))
    learner = replace(candidate.learner, blocks=Blocks(labels, blocks))
    count = int(np.clip(NUMBERS / len(candidate.labels.points) ** 2, 3, DRAWS))
    kept = np.linspace(n_steps - 1, n_steps // 5, count).round()
    steps = enumerate(langevin(learner.density(), n_steps, learner.watch))
    return (candidate.model for k, _ in steps if k in kept)


def _steps(candidate: Candidate) -> int:
    """Many labels make steps dear, and averaging less needed."""
    size = len(candidate.learner.blocks.labels.points) * len(candidate.offer.terms)
    return int(np.ceil(candidate.learner.max_iter * min(2, SITES / size) ** 0.5))
