"""Completing two reaction screens and a set of dose responses, from the levels alone."""

import time
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import mtlcore
from mtlcore import metrics
from mtlcore.common._levels import Factors
from mtlcore.data import Dataset, available, load
from mtlcore.experiments._masked_cp import tuned_cp
from mtlcore.experiments._protocol import Experiment, Options, Row, combinations
from mtlcore.models.completion._cells import Cells
from mtlcore.selection._grids import baselines, indicators
from mtlcore.selection._problem import Problem

NORMS: dict[str, dict[str, Any]] = {
    "GTTN": {},
    "Tucker": {"norm": "tucker"},
    "TT": {"norm": "tt"},
    "convex GTTN": {"schatten": 1.0},
}
VARIANTS: dict[str, dict[str, Any]] = {
    "no pooling": {"pooling": 0.0},
    "uniform weights": {"weights": "uniform"},
    "learned weights": {"weights": "learned"},
}
BASELINES = ("additive", "extra-trees")
METHODS = ["mean", *BASELINES, "CP", *NORMS, "hierarchical", "MSTF"]


@lru_cache(maxsize=3)
def _grid(name: str, options: Options) -> Dataset:
    """A named grid, or a CSV file whose last column is the target."""
    if name not in available():
        table = pd.read_csv(name, keep_default_na=False, na_values=[""])
        table = table[table.iloc[:, -1].notna()]
        return Dataset(X=table.iloc[:, :-1], y=table.iloc[:, -1].to_numpy(float))
    if not isinstance((found := load(name)).X, pd.DataFrame):
        raise ValueError(f"{name} is no grid. Give a CSV file of factors, with the target last.")
    return found


def training_rows(X: pd.DataFrame, gaps: str, share: float, seed: int) -> NDArray[np.bool_]:
    """A share of the cells or, for "fibres", of the pairs of levels of the two longest factors."""
    factors = X.nunique().nlargest(2).index if gaps == "fibres" else X.columns
    unit = X.groupby(list(factors)).ngroup().to_numpy()
    count = unit.max() + 1
    return np.random.default_rng(seed).permutation(count)[unit] < round(share * count)


def run(options: Options, *, data: str, gaps: str, share: float, method: str, seed: int) -> Row:
    grid = _grid(data, options)
    train = training_rows(grid.X, gaps, share, seed)
    # The first use of a name imports it.
    completion, start = mtlcore.TensorCompletionRegressor, time.perf_counter()
    if method in NORMS | VARIANTS:
        model = completion(**(NORMS | VARIANTS)[method], device=options.device)
        predicted = model.fit(grid.X[train], grid.y[train]).predict(grid.X[~train])
        seconds = time.perf_counter() - start
        ends = model.predict_interval(grid.X[~train])
        more = {"coverage": _coverage(grid.y[~train], *ends), "chosen": model.chosen_}
    elif method == "hierarchical":
        (factors, cells), none = Factors.read(grid.X, "X"), np.ones((len(train), 1))
        bayes = mtlcore.HierarchicalRegressor(task_shape=factors.shape, device=options.device)
        bayes.fit(none[train], grid.y[train], cells[train])
        predicted = bayes.predict(none[~train], cells[~train])
        seconds = time.perf_counter() - start
        ends = bayes.predict_interval(none[~train], cells[~train])
        chosen = {"likelihood": bayes.likelihood_}
        more = {"coverage": _coverage(grid.y[~train], *ends), "chosen": chosen}
    else:
        predicted, chosen = _rival(method, grid, train, options)
        seconds, more = time.perf_counter() - start, {"chosen": chosen}
    return {"r2": metrics.r2(grid.y[~train], predicted), "seconds": seconds} | more


def _coverage(y: NDArray[Any], lower: NDArray[Any], upper: NDArray[Any]) -> float:
    return float(np.mean((lower <= y) & (y <= upper)))


def _rival(
    method: str, grid: Dataset, train: NDArray[np.bool_], options: Options
) -> tuple[NDArray[np.float64], Row]:
    """Predictions of the other rows, and the settings that were chosen."""
    y = grid.y[train]
    if method == "mean":
        return np.full((~train).sum(), y.mean()), {}
    factors, positions = Factors.read(grid.X, "X")
    if method == "CP":
        cell = np.ravel_multi_index(tuple(positions.T), factors.shape)
        completed, chosen = tuned_cp(Cells(factors.shape, cell[train], y, np.ones(len(y))))
        return completed.flat[cell[~train]], chosen
    X, widths, cell = indicators(grid.X)
    if method in BASELINES:
        whole = Problem.read(X, grid.y, None, cell, classify=False)
        chosen, scores = baselines(whole)[method].scores(whole.take(train), whole.take(~train))
        return scores.ravel(), chosen
    model = mtlcore.MSTFRegressor(widths, random_state=0, device=options.device)
    return model.fit(X[train], y).predict(X[~train]), model.chosen_


GRIDS = Experiment(
    "completing the reaction screens and the IL-2 responses",
    ("buchwald_hartwig", "suzuki_miyaura", "il2"),
    [
        *combinations(
            gaps=["cells"], share=[0.025, 0.05, 0.1, 0.3, 0.7], method=METHODS, seed=range(5)
        ),
        *combinations(gaps=["fibres"], share=[0.3], method=METHODS, seed=range(5)),
        *combinations(gaps=["cells"], share=[0.1], method=VARIANTS, seed=range(5)),
    ],
    run,
    _grid,
)
