"""The model as the chapter "Partial pooling" states it, in NumPy, with one matrix over all labels.

It reads a fitted model's plain numbers, and calls none of the library's mathematics.
"""

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import multivariate_normal


def values(node):
    """A packed tree, with each hyperparameter replaced by its value."""
    if isinstance(node, dict):
        is_leaf = node["kind"] == "Hyperparameter"
        return node["value"] if is_leaf else {key: values(part) for key, part in node.items()}
    return [values(part) for part in node] if isinstance(node, list) else node


def between_levels(levels, a, b):
    F, own = levels["factors"], np.exp(levels["log_variance"]).clip(levels["least"])
    if "weight" in levels:
        w, decay = expit(levels["weight"]), 1 / np.arange(1, 9)
        F, own = F * np.sqrt(w * decay / decay.mean()), own * (1 - w)
    own = np.r_[own, levels["unseen"] * (own.mean() + F.var(0).sum())]
    F, i, j = np.r_[F, F.mean(0)[None]], a.clip(max=len(F)), b.clip(max=len(F))
    return F[i] @ F[j].T + (a[:, None] == b) * own[j]


class Formula:
    """Points are pairs of rows and cells. Everything is in the units of the latent values."""

    def __init__(self, model, draw=0):
        process, self.units = values(model._fitted.process), model._fitted.units
        self.model, self.map = process["draws"][draw]["model"], process["transform"]
        self.doubt = process["doubt"]

    def standard(self, X):
        X = X - self.map["logarithm"]["edge"]
        for j, b in enumerate(self.map["logarithm"]["bend"]):
            bent = b * X[:, j] > 0
            X[bent, j] = np.log1p(b * X[bent, j]) / b
        return np.nan_to_num((X - self.map["mean"]) * self.map["factor"])

    def quantiles(self, X):
        columns = []
        for j, z in enumerate(self.standard(X).T):
            knots, (low, high) = self.map["knots"][j], self.map["tails"][:, j]
            beyond = low * (z - knots[0]).clip(max=0) + high * (z - knots[-1]).clip(0)
            columns.append(np.interp(z, knots, self.map["ranks"][j]) + beyond)
        return np.column_stack(columns)

    def weighted(self, kernel, X):
        """Warped features, times weights whose squares add up to 1 in each view."""
        relevance, warp = kernel["relevance"], expit(kernel["warp"])
        power = expit(-kernel.get("damping", -np.inf))
        weights = np.exp(power * relevance["log_weight"]) / self.map["factor"] ** relevance["units"]
        weights /= np.sqrt(np.bincount(relevance["view"], weights**2))[relevance["view"]]
        return ((1 - warp) * self.standard(X) + warp * self.quantiles(X)) * weights

    def kernel(self, k, X, Z):
        if k["kind"] == "Constant":
            return 1
        if k["kind"] == "SameRow":
            return (X[:, None] == Z).all(-1)
        if k["kind"] == "Directions":
            u, v = (np.c_[np.ones(len(r)), self.standard(r) / X.shape[1] ** 0.5] for r in (X, Z))
            return u @ k["factors"] @ k["factors"].T @ v.T
        u, v, view = self.weighted(k, X), self.weighted(k, Z), k["relevance"]["view"]
        if k["kind"] == "Linear":
            axes, variances = self.map["axes"], self.map["variances"]
            gains = ((variances[:-1] + 0.5) / (variances[-1] + 0.5)) ** k["tilt"]
            M = np.eye(len(view)) + axes * (gains - 1) @ axes.T
            shares = np.sqrt(softmax(k["view_logits"]))[view]
            return u * shares @ M @ (v * shares).T / (1 + variances[:-1] @ (gains - 1) / len(view))
        result, power = 1, (1 + expit(k["smoothness"])) / 2
        for g, rate in enumerate(np.exp(k["log_rates"])):
            squares = np.square(u[:, None] - v)[..., view == g].sum(-1)
            offset = expit(k["offsets"][g]) if len(k["offsets"]) else 0
            result *= offset + (1 - offset) * np.exp(-((rate * squares / 2 + 1e-12) ** power))
        return result

    def unit(self, cells):
        at = self.units.position(cells)
        return self.units.offset[at, 0], self.units.scale[at]

    def covariance(self, X, cells, Z, others):
        total = 0
        for term, doubt in zip(self.model["prior"]["terms"], self.doubt, strict=True):
            part = np.exp(term["log_variance"]) * self.kernel(term["kernel"], X, Z)
            for g, (levels, share) in enumerate(
                zip(term["levels"], expit(term["sharing"]), strict=True)
            ):
                wary = levels | {"unseen": levels["unseen"] * doubt[g]}
                part = part * (
                    share + (1 - share) * between_levels(wary, cells[:, g], others[:, g])
                )
            total = total + part
        return total * np.outer(self.unit(cells)[1], self.unit(others)[1])

    def noise(self, X, cells):
        noise, q = self.model["noise"], self.quantiles(X).clip(-2, 2)
        size = np.exp(noise["log_variance"]) * self.unit(cells)[1] ** 2
        if len(noise["trend"]):
            size = size * np.exp(np.c_[q, q**2 - 1] @ noise["trend"]).clip(noise["least"])
        *others, last = (
            between_levels(n, c, c) for n, c in zip(noise["levels"], cells.T, strict=True)
        )
        root, line = (
            np.sqrt(size * np.prod([np.diag(R) for R in others], 0)),
            np.c_[X, cells[:, :-1]],
        )
        replicates = (cells[:, None, -1] == cells[:, -1]) & ~np.eye(len(X), dtype=bool)
        return np.outer(root, root) * last * ((line[:, None] == line).all(-1) & ~replicates)

    def posterior(self, X, cells, y, new, asked):
        """The means and the covariance of the latent values, and the log evidence."""
        C = self.covariance(X, cells, X, cells) + self.noise(X, cells)
        k, offset = self.covariance(new, asked, X, cells), self.unit(cells)[0]
        mean = self.unit(asked)[0] + k @ np.linalg.solve(C, y - offset)
        covariance = self.covariance(new, asked, new, asked) - k @ np.linalg.solve(C, k.T)
        return mean, covariance, multivariate_normal(offset, C).logpdf(y)
