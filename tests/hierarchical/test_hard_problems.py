"""Inputs on which a Gaussian process is easily wrong with narrow intervals. All are fitted with no
settings, and judged in each task or region."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, r2_score, roc_auc_score, root_mean_squared_error

from mtlcore import HierarchicalClassifier, HierarchicalRegressor, data
from mtlcore.solvers.gp import _partition


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def check(model, X, task, truth, noise, parts, error, coverage=(0.78, 0.99)):
    """In every part, the distance from the truth and the share of new labels in 90% intervals."""
    y = truth + noise * np.random.default_rng(1).standard_normal(truth.shape)
    lower, upper = model.predict_interval(X, task)
    found = {"error": (model.predict(X, task) - truth) ** 2, "inside": (lower <= y) & (y <= upper)}
    means = pd.DataFrame({k: v.ravel() for k, v in found.items()}).groupby(np.ravel(parts)).mean()
    assert (means["error"] ** 0.5 < error).all(), means
    assert means["inside"].between(*coverage).all(), means


def related(rng, m, d=3, apart=0.3):
    """A function that draws n rows of each of m linear tasks, with their true means."""
    W, levels = rng.standard_normal(d) + rng.normal(0, apart, (m, d)), rng.normal(0, 2 * apart, m)

    def rows(n):
        X, task = rng.standard_normal((m * n, d)), np.arange(m * n) % m
        return X, task, (X * W[task]).sum(1) + levels[task]

    return rows


@pytest.mark.parametrize("kind", ["apart", "unequal"])
def test_tasks_that_see_other_ranges_of_one_line(kind, rng):
    task, asked = np.arange(240) % 12, np.arange(2400) % 12
    x, new = 20 * task + rng.uniform(0, 5, 240), rng.uniform(0, 225, 2400)
    if kind == "unequal":
        x, new = np.geomspace(0.03, 3, 12)[task] * rng.normal(0, 10, 240), rng.normal(0, 10, 2400)
    model = HierarchicalRegressor().fit(x[:, None], x + rng.normal(0, 0.3, 240), task)
    check(model, new[:, None], asked, new, 0.3, asked, 0.2)


def test_growth_goes_on_past_the_last_week(rng):
    week, pig = np.tile(np.arange(12.0), 40), np.arange(40).repeat(12)
    truth, early = rng.normal(25, 3, 40)[pig] + rng.normal(6, 0.7, 40)[pig] * week, week < 7
    model = HierarchicalRegressor().fit(
        week[early, None], truth[early] + rng.standard_normal(280), pig[early]
    )
    check(model, week[:, None], pig, truth, 1, week // 4, 2.2, (0.78, 1))


@pytest.mark.parametrize("sign", [1, -1])
def test_counts_do_not_explode_in_the_long_tail_of_a_feature(sign, rng):
    size, other = rng.lognormal(0, 1, 600), rng.standard_normal(600)
    y = rng.negative_binomial(2, 2 / (2 + 4 * np.sqrt(size)))
    model = HierarchicalRegressor().fit(np.c_[sign * size, other], y, np.arange(600) % 4)
    assert model.likelihood_ == "count"
    far = size.max() * np.array([1, 3, 10])
    found = model.predict(np.c_[sign * far, 0 * far], [0] * 3)
    np.testing.assert_allclose(np.log(found), np.log(4 * np.sqrt(far)), atol=0.6)


def test_exponential_growth_goes_on(rng):
    day = rng.uniform(0, 30, 300)
    model = HierarchicalRegressor().fit(day[:, None], rng.poisson(3 * np.exp(day / 10)))
    np.testing.assert_allclose(model.predict([[40]]), 3 * np.exp(4), rtol=0.25)


def test_small_tasks_with_unequal_spreads_are_still_pooled(rng):
    task, levels = np.arange(800) % 200, rng.normal(0, 0.5, 200)
    X, spread = rng.standard_normal((800, 2)), rng.lognormal(0, 0.6, 200)
    y = levels[task] + spread[task] * rng.standard_normal(800)
    found = HierarchicalRegressor().fit(X, y, task).predict(np.zeros((200, 2)), range(200))
    assert np.std(found - levels) < 0.7 * np.std(np.bincount(task, y) / 4 - levels)


@pytest.mark.parametrize("useless", [0, 4])
def test_a_fast_wave_is_not_noise(useless, rng):
    X = rng.random((1400, 1 + useless))
    truth = np.sin(2 * np.pi * 20 * X[:, 0])
    model = HierarchicalRegressor().fit(X[:400], truth[:400] + rng.normal(0, 0.1, 400))
    check(model, X[400:], None, truth[400:], 0.1, X[400:, 0] // 0.25, 0.1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", [4, 6, 7])
def test_a_fast_wave_with_no_noise_is_interpolated_as_by_scikit_learn(seed):
    """The error is nearly all in the corners, so it depends on the rows that were drawn."""
    X = np.random.default_rng(seed).random((1280, 2))
    y, kernel = np.sin(20 * X).prod(1), 1.0 * RBF(0.1) + WhiteKernel(1e-4, (1e-10, 1))
    ours, theirs = (
        root_mean_squared_error(y[280:], model.fit(X[:280], y[:280]).predict(X[280:]))
        for model in (HierarchicalRegressor(), GaussianProcessRegressor(kernel))
    )
    assert ours < 1.3 * theirs
    assert seed != 7 or ours < 0.02


@pytest.mark.parametrize("curve", [np.positive, np.sin])
def test_a_table_with_gaps_and_no_noise(curve):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((250, 2))
    truth = curve(X @ rng.standard_normal((2, 3)))
    Y = np.where(rng.random(truth.shape) < 0.05, np.nan, truth)
    mean, std = HierarchicalRegressor(likelihood="gaussian").fit(X, Y).predict(X, return_std=True)
    assert np.quantile(abs(mean - truth), 0.99) < 1e-3
    assert (abs(mean - truth) < 5 * std).all()


def rank_one(rng, replicates=1):
    """The cells of an 8 × 7 × 6 grid, their means, and the rows that measure 40% of them."""
    grid = np.einsum("a,b,c->abc", *map(rng.standard_normal, (8, 7, 6)))
    cells, truth = np.indices(grid.shape).reshape(3, -1).T, grid.ravel() / grid.std()
    return cells, truth, np.flatnonzero(rng.random(336) < 0.4).repeat(replicates)


@pytest.mark.parametrize("replicates", [1, 3])
def test_a_grid_of_rank_one(replicates, rng):
    cells, truth, seen = rank_one(rng, replicates)
    model = HierarchicalRegressor(task_shape=(8, 7, 6))
    model.fit(np.ones((len(seen), 1)), truth[seen] + rng.normal(0, 0.1, len(seen)), cells[seen])
    check(model, np.ones((336, 1)), cells, truth, 0.1, np.isin(np.arange(336), seen), 0.1)


@pytest.mark.parametrize(("seed", "useless"), [(3, 0), (4, 0), (70, 1)])
def test_a_grid_of_rank_one_that_a_search_takes_for_noise(seed, useless):
    cells, truth, seen = rank_one(rng := np.random.default_rng(seed))
    y, X = truth[seen] + rng.normal(0, 0.1, len(seen)), useless * rng.standard_normal((336, 1))
    model = HierarchicalRegressor(task_shape=(8, 7, 6)).fit(X[seen], y, cells[seen])
    assert r2_score(truth, model.predict(X, cells)) > 0.97


def test_one_noisy_level_of_a_grid(rng):
    cells = np.column_stack([rng.integers(size, size=2000) for size in (10, 8, 4)])
    truth = sum(rng.standard_normal(10)[level] for level in cells.T)
    noise, X = np.where(cells[:, 2] == 0, 2, 0.2), np.ones((2000, 1))
    y = truth + noise * rng.standard_normal(2000)
    model = HierarchicalRegressor(task_shape=(10, 8, 4)).fit(X[:300], y[:300], cells[:300])
    check(model, X[300:], cells[300:], truth[300:], noise[300:], noise[300:], [0.15, 0.6])


@pytest.mark.parametrize("where", ["region", "tasks"])
def test_labels_that_are_often_zero_do_not_narrow_the_others_intervals(where, rng):
    X, task = rng.standard_normal((4400, 2)), np.arange(4400) % 20
    mean = X[:, 0] + rng.normal(0, 0.5, 20)[task]
    y = mean + rng.normal(0, 0.5, 4400)
    y, noisy = (y.clip(0), mean > 0.5) if where == "region" else (y * (task % 2), task % 2 > 0)
    lower, upper = (
        HierarchicalRegressor().fit(X[:400], y[:400], task[:400]).predict_interval(X, task)
    )
    inside = ((lower <= y) & (y <= upper))[400:]
    assert inside[noisy[400:]].mean() > 0.8
    assert inside[~noisy[400:]].mean() > 0.85


def test_counts_with_extra_zeros_are_still_counts():
    rng = np.random.default_rng(1)
    X, task = rng.standard_normal((2000, 2)), np.arange(2000) % 20
    y = rng.poisson(np.exp(2 + X[:, 0] / 2)) * (rng.random(2000) < 0.5)
    model = HierarchicalRegressor().fit(X[:400], y[:400], task[:400])
    assert model.predict_interval(X, task)[0].min() == 0


@pytest.mark.parametrize("size", [100, -9999])
def test_one_outlier_spoils_no_task(size, rng):
    rows = related(rng, 60, apart=0.1)
    (X, task, truth), (new, asked, expected) = rows(6), rows(40)
    y = truth + rng.normal(0, 0.5, 360) + size * (np.arange(360) == 0)
    model = HierarchicalRegressor().fit(X, y, task)
    check(model, new, asked, expected, 0.5, asked > 0, 0.4, (0.78, 1))


@pytest.mark.parametrize("most_blocks", [24, 3])
def test_each_of_many_tasks_has_its_own_noise(most_blocks, rng, monkeypatch):
    monkeypatch.setattr("mtlcore.models.hierarchical._candidate.MOST_BLOCKS", most_blocks)
    rows, noise = related(rng, 66), np.resize([0.2, 2], 66)
    (X, task, truth), (new, asked, expected) = rows(30), rows(40)
    model = HierarchicalRegressor().fit(X, truth + noise[task] * rng.standard_normal(1980), task)
    check(model, new, asked, expected, noise[asked], asked % 2, [0.15, 0.7])
    ratios = model.predict(np.zeros((66, 3)), range(66), return_std=True)[1] / noise
    assert 0.5 < ratios.min() < ratios.max() < 2


def test_noise_that_grows_along_a_feature(rng):
    X, task = rng.random((4400, 3)), np.arange(4400) % 8
    truth, noise = 2 * X[:, 1] + task / 4, 0.1 + X[:, 0]
    y = truth[:400] + noise[:400] * rng.standard_normal(400)
    model = HierarchicalRegressor().fit(X[:400], y, task[:400])
    check(
        model, X[400:], task[400:], truth[400:], noise[400:], X[400:, 0] // 0.2, 0.12, (0.75, 0.96)
    )


@pytest.mark.parametrize("noise", [3, 0.03])
def test_an_added_task_has_its_own_noise(noise, rng):
    rows = related(rng, 10)
    (X, task, truth), (new, asked, expected) = rows(30), rows(400)
    model = HierarchicalRegressor().fit(
        X[task < 9], (truth + rng.normal(0, 0.3, 300))[task < 9], task[task < 9]
    )
    X, truth = new[asked == 9], expected[asked == 9]
    model.add_tasks(X[:100], truth[:100] + rng.normal(0, noise, 100), [9] * 100)
    check(model, X[100:], [9] * 300, truth[100:], noise, np.zeros(300), 0.6 * noise)


@pytest.mark.parametrize("known", [2, 3])
def test_a_new_task_after_very_few(known, rng):
    inside = []
    for _ in range(10):
        X, task = rng.standard_normal((1000, 1)), np.arange(50).repeat(20)
        y, old = X[:, 0] + rng.standard_normal(50)[task] + rng.normal(0, 0.3, 1000), task < known
        lower, upper = (
            HierarchicalRegressor().fit(X[old], y[old], task[old]).predict_interval(X, task)
        )
        inside.append(np.mean(((lower < y) & (y < upper))[~old]))
    assert np.mean(inside) > 0.8


def test_a_gap_in_a_table_changes_little(rng):
    X, noise = rng.standard_normal((560, 8)), np.repeat([0.3, 2], 4)
    truth = np.outer(X @ rng.standard_normal(8) / 2, np.resize([1, -1], 8))
    Y = (truth + noise * rng.standard_normal(truth.shape))[:60]
    whole, Y[0, 0] = HierarchicalRegressor().fit(X[:60], Y), np.nan
    model = HierarchicalRegressor().fit(X[:60], Y)
    check(model, X[60:], None, truth[60:], noise, np.tile(noise, 500), [0.2, 0.5])
    assert np.abs(model.predict(X) - whole.predict(X)).mean() < 0.05


def test_twin_targets_do_not_spoil_a_third(rng):
    X = rng.standard_normal((600, 5))
    truth = (X @ rng.standard_normal((5, 2)) / 2)[:, [0, 0, 1]]
    Y = truth[:100] + rng.normal(0, 0.3, (100, 2))[:, [0, 0, 1]] + rng.normal(0, 1e-4, (100, 3))
    model = HierarchicalRegressor().fit(X[:100], Y)
    check(model, X[100:], None, truth[100:], 0.3, np.tile([0, 1, 2], 500), 0.14)


def test_one_row_past_the_exact_solver_changes_little(rng, monkeypatch):
    monkeypatch.setattr(_partition, "LARGEST", 500)
    X, task = rng.standard_normal((1001, 2)), np.arange(1001) % 10
    truth = np.cos(X @ rng.normal(0, 2, (2, 40)) + rng.uniform(0, 6, 40)).sum(1) / 20**0.5
    y, errors = truth + rng.normal(0, 0.1, 1001), {}
    for n in (500, 501):
        model = HierarchicalRegressor().fit(X[:n], y[:n], task[:n])
        errors[model._fitted.process["solver"]["kind"]] = np.std(model.predict(X, task) - truth)
    assert errors["Blocked"] < 1.1 * errors["Dense"]


@pytest.mark.data("buchwald_hartwig")
def test_a_tenth_of_a_screen():
    train, test = data.split(data.load("buchwald_hartwig"), 0.1, random_state=0)
    model = HierarchicalRegressor(task_shape="auto").fit(np.ones((len(train), 1)), train.y, train.X)
    lower, upper = model.predict_interval(X := np.ones((len(test), 1)), test.X)
    assert r2_score(test.y, model.predict(X, test.X)) > 0.81
    assert 0.85 < np.mean((lower < test.y) & (test.y < upper)) < 0.94


def labelled(rng, log_odds):
    return rng.random(len(log_odds)) < 1 / (1 + np.exp(-log_odds))


def test_a_flag_that_was_set_once_decides_nothing(rng):
    X, task = np.c_[rng.standard_normal((2300, 3)), np.arange(2300) >= 299], np.arange(2300) % 5
    y = labelled(rng, truth := X[:, :3] @ [2, -1.5, 1])
    found = (
        HierarchicalClassifier()
        .fit(X[:300], y[:300], task[:300])
        .predict_proba(X[300:], task[300:])
    )
    assert log_loss(y[300:], found) < log_loss(y[300:], 1 / (1 + np.exp(-truth[300:]))) + 0.04


def test_a_rare_class_is_ranked_as_well_as_by_logistic_regression(rng):
    leads = []
    for _ in range(4):
        X, task = rng.standard_normal((4500, 6)), np.arange(4500) % 5
        y = labelled(rng, X[:, 0] + 1.2 * X[:, 1] - 4)
        ours = HierarchicalClassifier().fit(X[:500], y[:500], task[:500]).decision_function(X, task)
        theirs = LogisticRegression().fit(X[:500], y[:500]).decision_function(X)
        leads.append(roc_auc_score(y[500:], ours[500:]) - roc_auc_score(y[500:], theirs[500:]))
    assert np.mean(leads) > -0.015


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_is_no_surer_of_new_tasks_than_it_is_right(n_classes, rng):
    X, task = rng.standard_normal((6600, 2)), np.arange(330).repeat(20)
    scores = X @ rng.normal(0, 2, (2, n_classes)) + rng.normal(0, 3, (330, n_classes))[task]
    y = (scores + rng.gumbel(size=scores.shape)).argmax(1)
    found = (
        HierarchicalClassifier()
        .fit(X[:600], y[:600], task[:600])
        .predict_proba(X[600:], task[600:])
    )
    sure, right = found.max(1), found.argmax(1) == y[600:]
    for part in np.array_split(sure.argsort(), 3):
        assert sure[part].mean() == pytest.approx(right[part].mean(), abs=0.08)


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
def test_a_fit_needs_no_gradients_from_its_caller(mode, rng):
    X, task, y = related(rng, 4)(10)

    def results():
        model = HierarchicalRegressor().fit(
            X[task < 3], (y + X[:, 0] ** 3)[task < 3], task[task < 3]
        )
        return model.add_tasks(X[task == 3], y[task == 3], task[task == 3]).predict(X, task)

    with mode():
        inside = results()
    np.testing.assert_array_equal(inside, results())
