"""What the docstrings of the hierarchical regressor and classifier share."""

DOCS = {
    "objective": r"""
It is a multi-task Gaussian process. A label depends on a latent function, whose covariance is

.. math::

    \sum_c v_c \, k_c(x, x') \, \bigl( s_c + (1 - s_c) \, R(t, t') \bigr) .

The main kernels :math:`k_c` are constant, linear and nonlinear. Each one's share :math:`s_c` is
common to all tasks, and :math:`R` says how the rest is related. These are learned from the labels,
and so are a weight for each feature and the size of the noise. There is nothing to search, and
nothing to scale. :doc:`/book/pooling` states the whole model.

``task`` may be a frame of nested or crossed groups, also beside wide ``y``. A task or a group
that was never seen gets the prediction of the groups above it, or of the population. Weights are
counts, so make other weights average 1. The model keeps its training rows.""",
    "model": """\
views : list of int or dict, optional
    As in :class:`mtlcore.MSTFRegressor`. Each view gets a nonlinear kernel, and their product has
    the views' interactions. A view that is all NaN in a row is taken to be at its mean.
$task_shape
    Each axis gets a covariance. Every cell can be predicted and, with a tuple, so can an index
    past the end of an axis.
kernel : {"auto", "linear", "rbf", "exponential"}
    The nonlinear part. ``"auto"`` learns how smooth it is, and ``"linear"`` leaves it out.""",
    "solver": """\
max_iter : int
    Most iterations of L-BFGS for each stage of the prior. Averaging over a grid takes about four
    times as many steps, and fewer with many labels.
$device""",
    "attributes": """\
$tasks_
$levels_
views_ : dict
    The positions of each view's features, among ``encoded_features_``.
log_evidence_ : float
    The log marginal likelihood of the labels under the chosen prior. It is approximate unless the
    likelihood is Gaussian or log-normal, and a mean over the draws on a grid.
objective_history_ : numpy.ndarray
    The criterion that each iteration lowered, through all the stages, kept or not.
n_iter_ : int
    Iterations made.""",
}
