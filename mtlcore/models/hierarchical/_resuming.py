"""A candidate that starts from a fitted model, so that more labels need few steps."""

from dataclasses import fields
from typing import Any

import numpy as np
import torch

from mtlcore.models.hierarchical._candidate import Candidate, Setting
from mtlcore.models.hierarchical._fitted import Fitted
from mtlcore.solvers.gp._evidence import Model
from mtlcore.solvers.gp._parts import Hyperparameter, Part, unpack
from mtlcore.solvers.gp._prior import Levels


def may_resume(setting: Setting, fitted: Fitted) -> bool:
    """Not on a grid, nor once the labels have doubled or a feature that was constant varies."""
    varying = np.count_nonzero(fitted.process["transform"]["factor"])
    same = varying == int(setting.transform.factor.count_nonzero())
    few = setting.problem.weight.sum() < 2 * fitted.chosen_from
    return bool(same and few and not setting.layout.is_grid)


def resumed(setting: Setting, fitted: Fitted) -> Candidate:
    """With its likelihood, units, extensions and hyperparameters, and its maps of the features."""
    device = setting.transform.mean.device
    old: Model = unpack(fitted.process["draws"][0]["model"], device)
    transform = unpack(fitted.process["transform"], device)
    candidate = Candidate(setting, type(old.likelihood), fitted.units.groupings, transform)
    model, before = candidate.model, {term.name: term for term in old.prior.terms}
    extra = [term for each in candidate.offer.directions() for term in each.terms]
    extra = [term for term in extra if term.name in before]
    for term in candidate.offer.terms + extra:
        _take_over(term, before.get(term.name))
    model.prior.terms += extra
    _take_over([model.noise, model.likelihood], [old.noise, old.likelihood])
    return candidate


def _take_over(new: Any, old: Any) -> None:
    if isinstance(old, Hyperparameter):
        new.value, new.scale = old.value, old.scale
    elif isinstance(old, Levels):
        # A new level starts as an unseen one.
        found = old.loadings(torch.arange(len(new), device=old.factors.value.device))
        new.log_variance.value, new.factors.value = found.own.log(), found.factors
        new.log_variance.scale = old.log_variance.scale
    elif isinstance(old, Part):
        for field in fields(old):
            _take_over(getattr(new, field.name), getattr(old, field.name))
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            _take_over(*pair)
