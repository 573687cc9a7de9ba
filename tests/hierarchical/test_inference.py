"""Every solver against the chapter's formula, and that against other libraries."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from mtlcore import HierarchicalRegressor
from mtlcore.models.hierarchical import _choosing
from mtlcore.solvers.gp import _partition
from mtlcore.solvers.gp._composite import descend
from mtlcore.solvers.gp._evidence import Block, TableBlock
from mtlcore.solvers.gp._parts import Hyperparameter, Part
from mtlcore.solvers.gp._search import Density, langevin
from tests.hierarchical.formula import Formula

CPU = torch.device("cpu")


def table(n, shape, seed=0, gaps=0.0):
    """Rows, a cell for each label, and labels. Every row has every index of the last axis."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 3)) * [1, 2, 3] + rng.exponential(size=(n, 1))
    cells = np.column_stack([rng.permutation(n) % size for size in shape])
    X, cells = X.repeat(shape[-1], axis=0), cells.repeat(shape[-1], axis=0)
    cells[:, -1] = np.arange(len(X)) % shape[-1]
    slope = np.cos(2 * cells[:, -1]) + 0.3 * cells[:, 0] % 2
    y = 5 + np.sin(2 * X[:, 0]) + slope * X[:, 1] + 0.3 * rng.standard_normal(len(X))
    kept = rng.random(len(X)) >= gaps
    return X[kept], cells[kept], y[kept]


def ids(cells):
    return cells[:, 0] if cells.shape[1] == 1 else cells


def hyperparameters(node):
    if isinstance(node, Hyperparameter):
        return [node]
    parts = (
        vars(node).values() if isinstance(node, Part) else node if isinstance(node, list) else []
    )
    return [*dict.fromkeys(found for part in parts for found in hyperparameters(part))]


@pytest.fixture
def candidates(monkeypatch):
    """Fits then take every extension, at random values, and leave their candidates here."""
    found = []

    def arbitrary(setting, kinds, units):
        candidate, rng = _choosing.Candidate(setting, kinds[0], units[0]), np.random.default_rng(0)
        offer, shape = candidate.offer, setting.layout.shape
        offer.trend()
        for extension in [*offer.similarity(len(shape) - 1), *offer.directions()]:
            candidate.model.prior.terms += extension.terms
            for part in extension.factors:
                part.value = part.value.new_zeros(len(part.value), 2)
        for part in hyperparameters(candidate.model):
            part.value = part.value + part.value.new_tensor(rng.normal(0, 0.4, part.value.shape))
        candidate.learner.density().value()
        found.append(candidate)
        return candidate

    monkeypatch.setattr(_choosing, "for_values", arbitrary)
    return found


def fitted(X, cells, y, **settings):
    shape = tuple((cells.max(0) + 1).tolist()) if cells.shape[1] > 1 else None
    given = {"views": [2, 1], "likelihood": "gaussian", "task_shape": shape} | settings
    return HierarchicalRegressor(**given).fit(X, y, ids(cells))


def solver(model):
    return model._fitted.process["solver"]["kind"]


CASES = {
    "table": ((4,), 0.0, "Kronecker"),
    "table with a few gaps": ((5,), 0.1, "Kronecker"),
    "table with many gaps": ((4,), 0.5, "Dense"),
    "many tasks": ((20,), 0.85, "Dense"),
    "grid": ((5, 3), 0.0, "Kronecker"),
    "grid with gaps": ((5, 3), 0.4, "Dense"),
}


@pytest.mark.usefixtures("candidates")
@pytest.mark.parametrize("own_units", [False, True])
@pytest.mark.parametrize(("shape", "gaps", "kind"), CASES.values(), ids=CASES)
def test_mean_deviation_and_evidence_are_the_formulas(shape, gaps, kind, own_units, device):
    X, cells, y = table(50, shape, gaps=gaps)
    model = fitted(X, cells, y, scale_targets=own_units, device=device)
    assert solver(model) == kind
    new, asked, _ = table(6, shape, seed=1)
    new[:4], new[-1] = X[:4], 40
    asked[:: 7 * own_units or 3, -1] += 0 if own_units else 30
    mean, covariance, evidence = (formula := Formula(model)).posterior(X, cells, y, new, asked)
    std = np.sqrt(np.diag(covariance + formula.noise(new, asked)))
    found = model.predict(new, ids(asked), return_std=True)
    np.testing.assert_allclose(found, (mean, std), rtol=1e-6, atol=1e-6)
    assert model.log_evidence_ == pytest.approx(evidence, abs=1e-5)


@pytest.mark.usefixtures("candidates")
@pytest.mark.parametrize("case", ["table with a few gaps", "many tasks", "grid"])
def test_draws_have_the_formulas_joint_covariance(case):
    shape, gaps, _ = CASES[case]
    X, cells, y = table(50, shape, gaps=gaps)
    model, (new, asked, _) = fitted(X, cells, y), table(2, shape, seed=1)
    asked[:2, -1] = 30
    mean, covariance, _ = Formula(model).posterior(X, cells, y, new, asked)
    drawn = model.sample_y(new, ids(asked), 40_000, noise=False, random_state=0)
    size = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose((drawn.mean(1) - mean) / size, 0, atol=0.03)
    np.testing.assert_allclose((np.cov(drawn) - covariance) / np.outer(size, size), 0, atol=0.04)


@pytest.mark.usefixtures("candidates")
def test_draws_of_one_row_have_its_correlated_noise():
    X, cells, y = table(60, (4,))
    model = HierarchicalRegressor(likelihood="gaussian").fit(X[::4], y.reshape(-1, 4))
    formula, new, asked = Formula(model), X[:8] + 0.1, cells[:8]
    covariance = formula.posterior(X, cells, y, new, asked)[1] + formula.noise(new, asked)
    drawn = model.sample_y(new[::4], n_samples=40_000, random_state=0)
    assert drawn.shape == (2, 4, 40_000)
    size = np.sqrt(np.outer(*[np.diag(covariance)] * 2))
    for form in (drawn.reshape(8, -1), model.sample_y(new, ids(asked), 40_000, random_state=0)):
        np.testing.assert_allclose((np.cov(form) - covariance) / size, 0, atol=0.04)


@pytest.mark.usefixtures("candidates")
def test_weights_divide_a_correlated_noise():
    X, cells, y = table(40, (4,))
    weight = np.random.default_rng(0).uniform(0.2, 3, len(y))
    model = HierarchicalRegressor(likelihood="gaussian").fit(X, y, ids(cells), sample_weight=weight)
    formula = Formula(model)
    noise = formula.noise(X, cells) / np.sqrt(np.outer(weight, weight))
    formula.noise = lambda *_: noise
    mean, _, evidence = formula.posterior(X, cells, y, X[:8] + 0.1, cells[:8])
    np.testing.assert_allclose(model.predict(X[:8] + 0.1, ids(cells[:8])), mean, atol=1e-6)
    assert model.log_evidence_ == pytest.approx(evidence, abs=1e-5)


def test_replicates_have_the_formulas_evidence_and_posterior():
    rng = np.random.default_rng(0)
    X, cells = rng.integers(2, size=(150, 3)).astype(float), rng.integers(5, size=(150, 1))
    y = X[:, 0] * cells[:, 0] + rng.standard_normal(150)
    model = fitted(X, cells, y)
    assert len(model._fitted.process["row"]) <= 40
    mean, _, evidence = Formula(model).posterior(X, cells, y, X[:9], cells[:9])
    np.testing.assert_allclose(model.predict(X[:9], ids(cells[:9])), mean, atol=1e-6)
    assert model.log_evidence_ == pytest.approx(evidence, abs=1e-5)


def test_a_grid_averages_the_formula_over_its_draws():
    cells = np.indices((6, 5, 4)).reshape(3, -1).T
    X, y = np.ones((120, 1)), np.sin(cells + 1).prod(1) + np.cos(7.0 * np.arange(120)) / 10
    seen = np.random.default_rng(0).random(120) < 0.5
    model = fitted(X[seen], cells[seen], y[seen], views=None, max_iter=12, scale_targets=False)
    each = [Formula(model, k) for k in range(len(model._fitted.process["draws"]))]
    found = [f.posterior(X[seen], cells[seen], y[seen], X, cells) for f in each]
    means = np.array([part[0] for part in found])
    within = [np.diag(part[1] + f.noise(X, cells)) for f, part in zip(each, found, strict=True)]
    expected = means.mean(0), np.sqrt(means.var(0) + np.mean(within, 0))
    assert len(each) > 5
    assert means.std(0).mean() > 0.005
    np.testing.assert_allclose(model.predict(X, cells, return_std=True), expected, atol=1e-6)


def test_the_sampler_has_the_moments_of_a_badly_scaled_gaussian():
    deviation, centre = np.array([0.01, 0.1, 1.0]), np.array([3.0, -1.0, 0.5])
    correlation = np.array([[1, 0.7, 0], [0.7, 1, -0.4], [0, -0.4, 1]])
    precision = torch.tensor(np.linalg.inv(correlation * np.outer(deviation, deviation)))
    part = Hyperparameter(torch.zeros(3).double(), scale=100.0)

    def criterion():
        error = part.value - torch.tensor(centre)
        return descend(-error @ precision @ error / 2)

    steps = langevin(Density(criterion, [part], [np.ones(3)]), 6000, lambda _: None)
    drawn = (np.array([part.value.numpy() for _ in steps])[300:] - centre) / deviation
    np.testing.assert_allclose(drawn.mean(0), 0, atol=0.15)
    np.testing.assert_allclose(np.cov(drawn.T), correlation, atol=0.15)


def test_a_grid_whose_features_explain_it_keeps_one_model():
    X, cells, y = table(100, (5, 3), gaps=0.4)
    y = X[:, 0] + np.random.default_rng(0).normal(0, 0.3, len(y))
    model = fitted(X, cells, y, scale_targets=False)
    assert len(model._fitted.process["draws"]) == 1
    mean = Formula(model).posterior(X, cells, y, X[:9] + 0.1, cells[:9])[0]
    np.testing.assert_allclose(model.predict(X[:9] + 0.1, cells[:9]), mean, atol=1e-6)


@pytest.mark.usefixtures("candidates")
@pytest.mark.parametrize("case", ["many tasks", "grid with gaps"])
def test_an_added_task_has_the_formulas_posterior_of_all_the_labels(case):
    shape, gaps, _ = CASES[case]
    X, cells, y = table(60, shape, gaps=gaps)
    X, old = X + 1e-3 * np.cos(np.arange(len(X)))[:, None], cells[:, 0] < shape[0] - 1
    model = fitted(X[old], cells[old], y[old]).add_tasks(X[~old], y[~old], ids(cells[~old]))
    formula, new, asked = Formula(model), X[~old] + 0.3, cells[~old]
    mean, covariance, _ = formula.posterior(X, cells, y, new, asked)
    expected = mean, np.sqrt(np.diag(covariance + formula.noise(new, asked)))
    np.testing.assert_allclose(model.predict(new, ids(asked), return_std=True), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("case", "likelihood", "criterion"),
    [
        ("table", "gaussian", "evidence"),
        ("grid", "gaussian", "evidence"),
        ("table with many gaps", "gaussian", "evidence"),
        ("table", "gaussian", "leave_one_out"),
        ("many tasks", "gaussian", "leave_one_out"),
        ("many tasks", "count", "evidence"),
    ],
)
def test_each_criterion_has_the_gradient_of_its_differences(
    case, likelihood, criterion, candidates, monkeypatch
):
    monkeypatch.setattr("mtlcore.models.hierarchical._candidate.BLOCK", 30)
    monkeypatch.setattr("mtlcore.solvers.gp._evidence.TOLERANCE", 1e-9)
    shape, gaps, _ = CASES[case]
    X, cells, y = table(50, shape, gaps=gaps)
    fitted(X, cells, abs(y).round() if likelihood == "count" else y, likelihood=likelihood)
    learner = replace(candidates[0].learner, criterion=criterion)
    assert len(learner.blocks.each) > 1
    assert {type(block) for block in learner.blocks.each} >= {Block if gaps else TableBlock}
    free = [part for part in hyperparameters(learner.model) if not (part.value.abs() > 100).any()]
    density = learner.density(free)
    x = density.get()
    slope = density(x)[1]
    for direction in np.random.default_rng(0).standard_normal((3, len(x))):
        ahead, behind = (density(x + h * direction, gradient=False)[0] for h in (1e-5, -1e-5))
        assert slope @ direction == pytest.approx((ahead - behind) / 2e-5, rel=1e-4, abs=1e-4)


def test_a_table_has_the_same_evidence_as_one_matrix(candidates):
    fitted(*table(80, (4,)))
    (candidate,) = candidates
    (block,) = candidate.learner.blocks.each
    dense = candidate.on([Block(candidate.labels, block.sites)])
    assert isinstance(block, TableBlock)
    ours, theirs = (each.density()(each.density().get()) for each in (candidate.learner, dense))
    np.testing.assert_allclose(np.r_[ours], np.r_[theirs], atol=1e-7)


@pytest.mark.parametrize("case", ["table", "table with a few gaps", "many tasks", "replicates"])
def test_left_out_values_are_those_of_a_posterior_without_the_label(case, candidates):
    shape, gaps, _ = CASES.get(case, CASES["many tasks"])
    X, cells, y = table(40, shape, gaps=gaps)
    X = (X / 4).round() if case == "replicates" else X
    model, (candidate,) = fitted(X, cells, y), candidates
    draw, problem = model._fitted.on(CPU).conditioned[0], candidate.setting.problem
    errors = draw.posterior.left_out(10**6)
    labels, means, variances = candidate.labels.left_out(draw.model.likelihood, draw.seen, errors)
    X, cells, y = problem.X[problem.row], problem.index, problem.value[:, 0]
    assert len(labels.value) == len(y)
    for i in range(0, len(y), 17):
        # A table leaves out a whole line.
        rest = problem.row != problem.row[i] if "table" in case else np.arange(len(y)) != i
        mean, variance, _ = Formula(model).posterior(
            X[rest], cells[rest], y[rest], X[[i]], cells[[i]]
        )
        assert (means[i], variances[i]) == pytest.approx((mean[0], variance[0, 0]), abs=1e-5)


@pytest.mark.parametrize(
    ("shape", "gaps", "kind"),
    [((30,), 0.92, "Blocked"), ((1,), 0, "Blocked"), ((3,), 0, "Rotated")],
)
def test_blocks_give_the_exact_posterior_of_a_linear_prior(shape, gaps, kind, monkeypatch):
    monkeypatch.setattr(_choosing.Candidate, "relate_tasks", lambda _: 0.0)
    X, cells, y = table(150, shape, gaps=gaps)
    new, asked, _ = table(4, shape, seed=1)
    new, asked = new[:12], asked[:12]

    def results():
        model = fitted(X, cells, y, kernel="linear", max_iter=8, scale_targets=False)
        drawn = model.sample_y(new, ids(asked), 20_000, noise=False, random_state=0)
        return solver(model), model.predict(new, ids(asked), return_std=True), np.corrcoef(drawn)

    _, exact, correlation = results()
    monkeypatch.setattr(_partition, "LARGEST", 60)
    monkeypatch.setattr(_partition, "BLOCK", 20)
    found = results()
    assert found[0] == kind
    # A rotation drops what the columns' shared function adds between them.
    np.testing.assert_allclose(found[1], exact, atol=0.15 if kind == "Rotated" else 5e-3)
    np.testing.assert_allclose(found[2], correlation, atol=0.1 if kind == "Rotated" else 0.05)


def test_a_tall_table_is_as_unsure_of_a_new_column_as_the_exact_solver(monkeypatch):
    X, _, y = table(150, (4,))
    model, found = HierarchicalRegressor(kernel="linear", scale_targets=True), {}
    for largest in (3000, 60):
        monkeypatch.setattr(_partition, "LARGEST", largest)
        model.fit(X[::4], y.reshape(-1, 4))
        found[solver(model)] = model.predict(X[:8], ["new"] * 8, return_std=True)[1]
    np.testing.assert_allclose(found["Rotated"], found["Kronecker"], rtol=0.1)


def test_a_linear_prior_is_statsmodels_mixed_model():
    from statsmodels.regression.mixed_linear_model import MixedLM

    rng = np.random.default_rng(0)
    task, x = np.arange(600) % 30, rng.standard_normal(600)
    y = (
        3
        + (2 + rng.standard_normal(30)[task]) * x
        + rng.standard_normal(30)[task]
        + rng.standard_normal(600)
    )
    z = np.c_[np.ones(600), x]
    theirs = MixedLM(y, z, task, z).fit(reml=True)
    model = HierarchicalRegressor(kernel="linear").fit(x[:, None], y, task)
    assert np.abs(model.predict(x[:, None], task) - theirs.fittedvalues).mean() < 0.03


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kernel", ["rbf", "exponential"])
def test_the_curved_term_is_gpytorchs(kernel):
    from gpytorch import kernels

    X, cells, y = table(30, (3,), gaps=0.3)
    model = fitted(X, cells, y, views=None, kernel=kernel, max_iter=3)
    draw = model._fitted.on(CPU).conditioned[0]
    curved = draw.model.prior.terms[2].kernel
    features = curved.features(draw.seen.points)
    theirs = (kernels.RBFKernel() if kernel == "rbf" else kernels.MaternKernel(0.5)).double()
    theirs.lengthscale = 1.0 if kernel == "rbf" else 2**0.5
    expected = theirs(features).to_dense().detach()
    np.testing.assert_allclose(curved.between(features, features), expected, atol=1e-5)
