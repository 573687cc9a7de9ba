"""Write hierarchical models of every structure, with the means and deviations that they gave.

``python -m tests.stored.make_hierarchical FOLDER [CASE ...]`` adds the cases that a folder lacks.
Each folder ``hierarchical_KEY`` has files that store the model under that key.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import mtlcore
from mtlcore import HierarchicalClassifier, HierarchicalRegressor


def rows(n, d=3):
    """Skewed and correlated features in unlike units, the last with ties."""
    X = np.random.default_rng(n).standard_normal((n, d))
    return np.c_[X[:, :1] + X[:, 1:2], np.exp(X[:, 1:-1]), 10 * X[:, -1].round()].round(3)


def labels(X, t):
    noise = np.random.default_rng(len(X)).standard_normal(len(X)) * (0.2 + 0.3 * (t % 2))
    return np.sin(X[:, 0]) + np.log(X[:, 1]) * np.cos(2 * t) + np.sin(t) + noise


def table(n, m):
    X, common = rows(n), np.random.default_rng(1).normal(0, 0.4, (n, 1))
    Y = labels(X.repeat(m, 0), np.tile(np.arange(m), n)).reshape(n, m) + common
    return X, pd.DataFrame(Y * 3.0 ** np.arange(m), columns=[*"abcdefgh"[:m]])


def long(n, m, units=1.0, added=0, **settings):
    X, t = rows(n), np.arange(n) % m
    y, old = labels(X, t) * units ** (t % 3), t < m - added
    model = HierarchicalRegressor(**settings).fit(X[old], y[old], t[old])
    return (model.add_tasks(X[~old], y[~old], t[~old]) if added else model), [0, 1, m - 1, m + 5]


def wide(n, gaps=0.0, added=False):
    X, Y = table(n, 4)
    Y = Y.mask(np.random.default_rng(2).random(Y.shape) < gaps)
    model = HierarchicalRegressor().fit(X, Y.iloc[:, : 4 - added])
    return (model.add_tasks(X[:12], Y.iloc[:12, 3:]) if added else model), [*"abdz"]


def grid(n, complete):
    X = rows(n // 3).repeat(3, 0) if complete else rows(n)
    cells = np.column_stack([np.arange(n) // 3 % 10, np.arange(n) % 3])
    y = labels(X, cells[:, 0]) * (1 - 0.8 * cells[:, 1]) + np.cos(np.arange(n) * 9.0) / 5
    old = (cells[:, 0] < 9) & (complete | (cells.sum(1) % 5 > 0))
    model = HierarchicalRegressor(task_shape=(9, 3)).fit(X[old], y[old], cells[old])
    new = np.flatnonzero((cells[:, 0] == 9) & (cells[:, 1] < 2))[:16]
    asked = [(0, 1), (4, 1), (9, 0), (9, 1), (9, 2), (12, 1), (2, 3)]
    return model.add_tasks(X[new], y[new], cells[new]), asked


def directions(shape):
    """Tasks differ along one direction in the features."""
    X, cells = rows(640, 6), np.column_stack(np.unravel_index(np.arange(640) % 160, shape))
    y = labels(X, 0 * cells[:, 0]) + np.cos(2 * cells[:, 0]) * (X[:, 0] + X[:, 2] - X[:, 3])
    model = HierarchicalRegressor(task_shape=shape).fit(X, y, cells)
    return model, [tuple(cell) for cell in (cells[[0, 7, 159]] * 2).tolist()]


def views():
    X, t = rows(60, 4).repeat(2, 0), np.arange(120) // 2 % 3
    y, weight = labels(X, t), 1 + np.arange(120) % 3
    X[::7, [0, 3]] = np.nan
    model = HierarchicalRegressor({"u": [3, 0], "v": [1, 2]}, kernel="exponential")
    return model.fit(X, y, t, sample_weight=weight), [0, 2, 7]


def classes(cuts):
    X, t = rows(200), np.arange(200) % 10
    y = np.digitize(labels(X, t), cuts)
    model = HierarchicalClassifier().fit(X[t < 9], y[t < 9], t[t < 9])
    return model.add_tasks(X[t == 9], y[t == 9], t[t == 9]), [0, 9, 11]


def label_sets():
    X, Y = table(80, 4)
    return HierarchicalClassifier().fit(X, Y > 0), [*"abz"]


# Each gives a fitted model, and tasks to ask it about.
CASES = {
    "single": lambda: long(50, 1),
    "linear": lambda: long(120, 4, kernel="linear"),
    "few_tasks": lambda: long(240, 6, added=1),
    "many_tasks": lambda: long(500, 100, added=2),
    "own_units": lambda: long(180, 6, units=100.0, added=1),
    "directions": lambda: directions((160,)),
    "grid_directions": lambda: directions((80, 2)),
    "views": views,
    "wide": lambda: wide(80),
    "wide_added": lambda: wide(80, added=True),
    "wide_gaps": lambda: wide(80, gaps=0.3, added=True),
    "grid": lambda: grid(360, complete=False),
    "grid_complete": lambda: grid(360, complete=True),
    "two_classes": lambda: classes([0]),
    "three_classes": lambda: classes([-0.5, 0.5]),
    "label_sets": label_sets,
    "large_many_tasks": lambda: long(3200, 100, added=1),
    "large_few_tasks": lambda: long(3900, 5, added=1),
    "large_single": lambda: long(3100, 1),
    "large_wide": lambda: wide(3100, added=True),
}


def under(likelihood):
    X, t = rows(120), np.arange(120) % 6
    y = np.exp(labels(X, t)).round() + 1
    model = HierarchicalRegressor(likelihood=likelihood).fit(X[t < 5], y[t < 5], t[t < 5])
    return model.add_tasks(X[t == 5], y[t == 5], t[t == 5]), [0, 5, 9]


def as_frame(X):
    """Numbers with gaps, words, dates and durations."""
    X = np.array(X, float)
    days = pd.to_timedelta((100 * X[:, 1]).round(), "D")
    return pd.DataFrame(
        {
            "size": np.where(X[:, 0] > 1.5, np.nan, X[:, 0]),
            "kind": np.array([*"uvw"])[(X[:, 2] // 10 % 3).astype(int)],
            "sold": pd.Timestamp("2020-01-01") + days,
            "wait": days % pd.Timedelta(9, "D"),
        }
    )


def raw_frame():
    (X, Y), n = table(120, 2), np.arange(120)
    model = HierarchicalRegressor().fit(as_frame(X), Y, pd.DataFrame({"a": n % 7, "b": n % 5}))
    return model, [(0, 1), (9, 1), (9, 9)]


# Cases that have no file under the key posterior.
def sampled():
    """Its levels interact as a product, so that its hyperparameters are sampled."""
    X, cells = rows(120), np.indices((6, 5, 4)).reshape(3, -1).T
    y = np.sin(2 * cells + 1).prod(1) + np.cos(7.0 * np.arange(120)) / 20
    model = HierarchicalRegressor(task_shape=(6, 5, 4), kernel="linear").fit(X, y, cells)
    return model, [(0, 1, 2), (5, 4, 3), (6, 1, 2)]


LATER = {name: partial(under, name) for name in ("student", "count", "lognormal")}
LATER |= {"raw_frame": raw_frame, "sampled": sampled}


def outputs(model, features, tasks):
    """For every pair of row and task: the mean and the deviation, or the probabilities."""
    X = np.array(features, float).repeat(len(tasks), 0)
    X = as_frame(X) if hasattr(model, "feature_names_in_") else X
    task = [tuple(name) if isinstance(name, list) else name for name in tasks] * len(features)
    if is_classifier(model):
        return model.predict_proba(X, task)
    return np.column_stack(model.predict(X, task, return_std=True))


def main(folder, cases):
    folder.mkdir(exist_ok=True)
    for case in cases or CASES:
        if (path := folder / f"{case}.safetensors").exists():
            continue
        model, tasks = (CASES | LATER)[case]()
        # New rows, one far from the others, and one that the wide tables were fitted on.
        d = 3 if case == "raw_frame" else model.n_features_in_
        features = np.r_[rows(4, d), 8 * rows(1, d), rows(80, d)[:1]].tolist()
        record = {"features": features, "tasks": tasks}
        record["outputs"] = outputs(model, **record).tolist()
        path.with_suffix(".json").write_text(json.dumps(record) + "\n", encoding="utf-8")
        mtlcore.save(model, path)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
