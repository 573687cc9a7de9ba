"""From a learned candidate to a process that is conditioned on all the labels."""

import torch

from mtlcore.models.hierarchical._averaging import draws
from mtlcore.models.hierarchical._candidate import Candidate
from mtlcore.solvers.gp._evidence import Model
from mtlcore.solvers.gp._labels import NUGGET, Observations, mode
from mtlcore.solvers.gp._partition import solver_for
from mtlcore.solvers.gp._parts import copied
from mtlcore.solvers.gp._process import Draw, Process


def conditioned(candidate: Candidate) -> tuple[Process, float]:
    """Also the log evidence, as a mean over the draws."""
    doubt = candidate.learner.doubt()
    learned = draws(candidate) if candidate.is_sampled else [candidate.model]
    models = [copied(model, doubt.device) for model in learned]
    labels, setting, likelihood = candidate.labels, candidate.setting, models[0].likelihood
    start = None
    if not likelihood.conjugate:
        start = labels.value.new_empty(len(labels.points), 1)
        for block in candidate.blocks:
            block.evidence(models[0], models[0].prior.between(*[block.labels.points] * 2))
            assert block.mode is not None
            start[block.sites] = block.mode
    noise = float(labels.observe(likelihood, models[0].noise, start)[0].noise.median())
    where = setting.layout.cut, candidate.offer.nearness
    solver = solver_for(models[0].prior, labels, noise, likelihood.conjugate, *where)

    def observed(model: Model) -> tuple[Observations, torch.Tensor]:
        def smooth(seen: Observations) -> torch.Tensor:
            return solver.condition(model.prior, seen).fitted()

        parts = model.likelihood, model.noise
        f = None if start is None else mode(labels, *parts, smooth, start, 0.03)
        return labels.observe(*parts, f)

    found = [observed(model) for model in models]
    kept = [Draw(m, seen.Y, seen.noise) for m, (seen, _) in zip(models, found, strict=True)]
    X, points = torch.tensor(setting.problem.X, device=doubt.device), labels.points
    process = Process(points.transform, X, points.row, points.index, solver, kept, doubt, NUGGET)
    pairs = zip(process.conditioned, found, strict=True)
    logs = [each.posterior.log_evidence + float(rest) for each, (_, rest) in pairs]
    return process, sum(logs) / len(logs)
