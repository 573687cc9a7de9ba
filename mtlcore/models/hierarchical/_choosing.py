"""The order in which a model is learned: its simple form, its likelihood and units, and then its
extensions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mtlcore.models.hierarchical._averaging import burn_in
from mtlcore.models.hierarchical._candidate import Candidate, Setting
from mtlcore.models.hierarchical._defaults import LABELS_AN_ENTRY
from mtlcore.models.hierarchical._errors import Errors
from mtlcore.models.hierarchical._fitted import Fitted
from mtlcore.models.hierarchical._probabilities import LOGISTIC, fit_link, log_loss
from mtlcore.models.hierarchical._resuming import resumed
from mtlcore.models.hierarchical._trial import Trial
from mtlcore.solvers.gp._learning import Extension
from mtlcore.solvers.gp._likelihoods import Bernoulli, Gaussian, Likelihood
from mtlcore.solvers.gp._partition import BLOCK

# In an update: the most iterations, and the change in the noise's log size that calls for a refit.
FEW_STEPS, CHANGED_NOISE = 4, 0.2


def for_values(
    setting: Setting, kinds: Sequence[type[Likelihood]], units: Sequence[list[int]]
) -> Candidate:
    """The best of these likelihoods and units. The plainest of each comes first."""
    whole = any(kind.discrete for kind in kinds)
    winners = [Trial(Candidate(setting, kinds[0], units[0] * (not kinds[0].discrete)), whole)]
    winners[0].settle()

    def challenge(kind: type[Likelihood], groupings: list[int]) -> None:
        trial = winners[-1].challenged(Candidate(setting, kind, groupings))
        if trial.score > winners[-1].score:
            winners.append(trial)

    for groupings in units[1:] if not kinds[0].discrete else []:
        challenge(kinds[0], groupings)
    judges, own = dict.fromkeys([winners[0], winners[-1]]), winners[-1].candidate.units.groupings
    for kind in kinds[1:]:
        if any(judge.suggests(kind) for judge in judges):
            for groupings in [[]] if kind.discrete else [units[0], own][: 1 + (own != units[0])]:
                challenge(kind, groupings)
    finalists = _finalists(winners)
    for trial in finalists:
        trial.extend()
    return max(finalists, key=lambda trial: trial.score).finished()


def _finalists(winners: list[Trial]) -> list[Trial]:
    """Extensions may suit a plainer candidate better, so a narrow lead over it must outlast them.
    On a grid they can gain so much that every lead is narrow."""
    best = winners[-1]
    if best.candidate.setting.layout.is_grid:
        return [*{(t.kind, bool(t.candidate.units.groupings)): t for t in winners}.values()]
    rivals = [trial for trial in winners if trial.kind is not best.kind][-1:]
    return [best, *(t for t in rivals if best.score - t.score < best.narrow + t.trend())]


def for_more_values(setting: Setting, fitted: Fitted) -> Candidate | None:
    """Go on from a fitted model. None says that the new labels change the size of its noise, as an
    outlier or a task in other units would, so that its form must be chosen again."""
    candidate = resumed(setting, fitted)
    trial, level = Trial(candidate, whole=False), candidate.model.noise.log_variance
    before = float(level.value) / 2 + np.log(fitted.units.scale[-1])
    trial.resume(FEW_STEPS)
    if abs(float(level.value) / 2 + np.log(candidate.units.scale[-1]) - before) > CHANGED_NOISE:
        return None
    return trial.with_new_noises()


def for_more_classes(setting: Setting, fitted: Fitted) -> Candidate:
    """Go on from a fitted model."""
    squares = fitted.likelihood.conjugate
    candidate = resumed(_tempered(setting) if squares else setting, fitted)
    candidate.learner.max_iter = min(FEW_STEPS, setting.max_iter)
    if squares:
        _least_squares(candidate, [])
    else:
        candidate.learner.settle()
    candidate.learner.max_iter = setting.max_iter
    return candidate


def for_classes(setting: Setting) -> Candidate:
    """Least squares on labels of ±1 or, for two classes, the logistic likelihood."""
    best = Candidate(_tempered(setting), Gaussian, [])
    # Leave-one-out error overfits several times as much as the evidence.
    tuned = _least_squares(best, best.offer.relevance(chance=2.0))
    problem, learner = setting.problem, best.learner
    rows, sites = len(problem.X), len(best.labels.points)
    binary = problem.value.shape[1] == 1
    if binary and setting.layout.has_columns and sites >= 2 * rows >= 2 * setting.layout.shape[-1]:
        # Most rows have several labels, which the logistic likelihood would take to be independent.
        # Rare ones vary less than common ones.
        for extension in best.offer.level_sizes():
            learner.attempt(extension)
    elif binary and LABELS_AN_ENTRY * best.offer.varying <= min(
        problem.weight.sum() / problem.repeats, BLOCK
    ):
        # With fewer labels for each feature, Laplace's approximation is too poor.
        other = Candidate(setting, Bernoulli, [])
        other.learner.settle()
        for extension in other.offer.relevance(chance=0.5):
            other.learner.attempt(extension)
        ours, theirs = (c.learner.blocks.left_out(c.model) for c in (best, other))
        loss = log_loss(fit_link(*ours, best.unit)[:3], *ours, problem.repeats) + tuned / 2
        best = other if log_loss(LOGISTIC, *theirs, 1) < loss else best
    if setting.layout.is_grid:
        burn_in(best)
    if not best.is_sampled:
        best.relate_tasks()
    return best


def _tempered(setting: Setting) -> Setting:
    """The many labels that say "not this class" tell little, so their variance tempers a
    criterion."""
    value, weight = setting.problem.value, setting.problem.weight
    variance = np.average(np.square(value - np.average(value, 0, weight)).mean(1), 0, weight)
    return replace(setting, temper=max(0.01, float(variance)))


def _least_squares(candidate: Candidate, weights: list[Extension]) -> int:
    """The kernels' shapes are chosen by leave-one-out error, and the rest by the evidence. It
    gives the number of hyperparameters that those errors chose, and so flatter."""
    learner, offer = replace(candidate.learner, criterion="leave_one_out"), candidate.offer
    learner.settle()
    weighted = any(map(learner.attempt, weights))
    # It sees only the ratios of the variances, and its errors give their common size.
    size = Errors(learner).standardised().square().mean().clamp_min(1e-3).log()
    for part in [*(term.log_variance for term in offer.terms), candidate.model.noise.log_variance]:
        part.value = part.value + size
    candidate.learner.free = offer.sizes
    candidate.learner.settle()
    return len(learner.density().get()) + weighted * offer.varying
