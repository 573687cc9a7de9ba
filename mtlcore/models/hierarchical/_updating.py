"""More rows for a fitted model."""

import warnings
from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from mtlcore.common._arrays import dense
from mtlcore.common._checks import listed
from mtlcore.common._ids import task_codes
from mtlcore.common._tasks import Slots, check_same_index, read_slots
from mtlcore.models.hierarchical._base import Hierarchical
from mtlcore.models.hierarchical._fitted import UNSEEN
from mtlcore.models.hierarchical._problem import Problem
from mtlcore.models.hierarchical._task_levels import (
    grouped_slots,
    in_columns,
    n_parts,
)
from mtlcore.solvers.gp._likelihoods import Array


class Updating(Hierarchical):
    @abstractmethod
    def _new_labels(self, slots: Slots) -> tuple[Array, Array]:
        """Targets (rows, slots, outputs) and weights (rows, slots) that come after the fit."""

    def _old_labels(self) -> Problem:
        return self._fitted.problem

    def update(
        self,
        X: ArrayLike,
        y: ArrayLike,
        task: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Take in more rows, of known and new tasks, in place. The arguments are those of ``fit``.

        Give only the new rows, since the model keeps the old ones. It goes on from what it has
        learned, and chooses its form again whenever its labels have doubled. A grid is always
        fitted again.
        """
        return self._update(X, y, task, sample_weight, None, only_new=False)

    def add_tasks(
        self,
        X: ArrayLike,
        y: ArrayLike,
        task: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Do as `update` does, but refuse a task that has labels already.

        In wide form ``y`` is a frame, whose columns name the new tasks.
        """
        return self._update(X, y, task, sample_weight, None, only_new=True)

    def _update(
        self, X: Any, y: Any, task: Any, sample_weight: Any, exposure: Any, only_new: bool
    ) -> Self:
        check_is_fitted(self)
        features = np.asarray(dense(self._check_features(X, reset=False)), float)
        if task is None and only_new and not hasattr(y, "columns"):
            raise ValueError("Name the tasks: pass task=, or y as a frame with a column each.")
        if task is None and not only_new and self._form == "long":
            raise ValueError("This model was fitted with task=, so pass each row's task here too.")
        slots = self._later_slots(y, self._as_in_fit(task, len(features)), sample_weight, only_new)
        if len(slots.value) != len(features):
            raise ValueError(f"X has {len(features)} rows but y has {len(slots.value)}.")
        check_same_index(X=X, y=y, task=task, sample_weight=sample_weight, exposure=exposure)
        names, fitted, position = self._including(slots.names)
        labelled, counts = fitted.tasks.source != UNSEEN, slots.counts()
        if only_new and (old := [names[t] for t in position[counts > 0] if labelled[t]]):
            raise ValueError(f"Tasks {listed(old)} are learned already. Give their rows to update.")
        empty = [name for name, count in zip(slots.names, counts, strict=True) if not count]
        if not counts.any() or (only_new and empty and not self._n_groups):
            raise ValueError(f"Tasks {listed(empty)} have no labels. Label some rows.")
        labelled[position[counts > 0]] = True
        index = fitted.tasks.levels[position[slots.task]]
        new = self._problem(features, index, *self._new_labels(slots), exposure)
        if self._encoding and (unseen := self._encoding.unseen(pd.DataFrame(X))):
            warnings.warn(
                f"Columns {listed(list(unseen))} have levels that fit never saw, which update "
                "takes to be average. To learn their effects, fit again.",
                stacklevel=3,
            )
        with self._undone_on_failure():
            self._condition(
                self._old_labels().followed_by(new), fitted.tasks.levels, labelled, fitted
            )
            self._form = "wide" if self._form == "single" and len(names) > 1 else self._form
            self.tasks_ = names
        return self

    def _later_slots(self, y: Any, task: Any, sample_weight: Any, only_new: bool) -> Slots:
        """Columns of y that name no task are matched by position."""
        if self._targets:
            y, sample_weight = self._in_task_order(y, sample_weight)
            slots, columns = grouped_slots(y, task, sample_weight)
            if len(columns) != len(self._targets):
                raise ValueError(f"y must have a column for each of {listed(self._targets)}.")
            groups = task_codes(task, len(slots.value))[0]
            return replace(slots, names=in_columns(groups, self._targets))
        slots = read_slots(y, task, sample_weight)
        unnamed = slots.names == list(range(len(slots.names))) or self._form == "single"
        if task is not None or only_new or n_parts(slots.names) > 1 or not (unnamed or self._grid):
            return slots
        if len(slots.names) != len(self.tasks_):
            raise ValueError(
                f"y has {len(slots.names)} columns for {len(self.tasks_)} tasks. Give one for "
                "each, or a frame whose columns name its tasks."
            )
        return replace(slots, names=self.tasks_)
