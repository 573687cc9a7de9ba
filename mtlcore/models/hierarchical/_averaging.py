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
from mtlcore.solvers.gp._search import langevin

# Draws are made on this many blocks of this many sites. With more terms, there are more and
# smaller blocks. Each draw keeps a factorisation, so there are fewer draws for many sites.
BLOCKS, SITES, DRAWS, NUMBERS = 2, 1300, 20, 6e7


def burn_in(candidate: Candidate) -> float:
    """Bring the sampler to the posterior, and estimate the rise in the log evidence.

    The simple model may have taken interactions for noise, so each term starts with at least half
    of the noise's variance. The factors move first and alone, or the noise would take it back.
    """
    learner, offer = candidate.learner, candidate.offer
    least = candidate.model.noise.log_variance.value - np.log(2 * candidate.unit)
    for term in (term for term in offer.terms if term.log_variance.value < least):
        term.log_variance.value, term.sharing.value = least, 0 * term.sharing.value
    groupings = [g for g, size in enumerate(candidate.setting.layout.shape) if size > 1]
    groupings = [*filter(learner.meets, groupings)]
    levels = [offer.mixed(g) for g in groupings]
    added = [part for each in levels for part in (each.factors, each.log_variance, each.weight)]
    added += [offer.uneven_noise(g) for g in groupings if candidate.noise_may_vary]
    learner.free = [*dict.fromkeys(learner.free + added)]
    for free in ([each.factors for each in levels], learner.free):
        values = [*langevin(learner.density(free), _steps(candidate), learner.watch)]
    evidence = np.mean(values[len(values) * 3 // 4 :]) + learner.density().entropy()
    return float(evidence - learner.value)


def draws(candidate: Candidate) -> Iterator[Model]:
    """The candidate's model, as it stands at evenly spaced steps."""
    n_terms, n_steps = len(candidate.offer.terms), 2 * _steps(candidate)
    blocks = candidate.in_blocks(int(SITES / n_terms**0.5))
    chosen = Blocks(candidate.labels, blocks[:: -(-len(blocks) // (BLOCKS * n_terms))])
    learner = replace(candidate.learner, blocks=chosen)
    count = int(np.clip(NUMBERS / len(candidate.labels.points) ** 2, 3, DRAWS))
    kept = np.linspace(n_steps - 1, n_steps // 5, count).round()
    steps = enumerate(langevin(learner.density(), n_steps, learner.watch))
    return (candidate.model for k, _ in steps if k in kept)


def _steps(candidate: Candidate) -> int:
    """Many labels make steps dear, and averaging less needed."""
    size = len(candidate.learner.blocks.labels.points) * len(candidate.offer.terms)
    return int(np.ceil(candidate.learner.max_iter * min(2, SITES / size) ** 0.5))
