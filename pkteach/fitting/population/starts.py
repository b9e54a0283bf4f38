"""Initial values of a population's typical parameters, from one curve through all subjects."""

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.fitter import Fitter
from pkteach.fitting.gaussian_estimator import GaussianEstimator
from pkteach.fitting.linalg import compute_cross_products
from pkteach.fitting.optimise import maximise
from pkteach.model.dataset import Datasets
from pkteach.model.design import Design
from pkteach.model.means import StructuralMean, make_mean
from pkteach.model.structural import STRUCTURAL_MODELS

POOLED_FIT_SAMPLES = 400  # enough to initialise a population fit
TIME_BIN_COUNT = 40  # of equal width in log time
GRID_START_COUNT = 4
#: The precision of a prior that keeps a log parameter near its grid point, per squared residual.
RIDGE = 2e-4


def fit_pooled_curve(design: Design, mean_name: str, y: Array) -> Array:
    """Return an initial μ for each dataset of y[dataset, sample]."""
    mean = make_mean(mean_name, design)
    if isinstance(mean, StructuralMean):
        phi = _fit_binned_curve(mean, *_average_time_bins(design, y))
        return _compute_initial_mu(mean_name, mean.model.get_named_values(phi), design.time)
    subject_mask = design.sample_subjects(POOLED_FIT_SAMPLES)
    distinct_time_count = np.unique(design.time[subject_mask[design.subject]]).size
    if not subject_mask.all() and distinct_time_count > 4:  # enough for any of these curves
        design, y = design.select_subjects(subject_mask), y[:, subject_mask[design.subject]]
        mean = make_mean(mean_name, design)
    estimator = GaussianEstimator(Fitter(design, mean, ("ode",), "ml", None))
    pooled_fits = estimator.fit(Datasets(y, None))["ode"]
    pooled_parameters = mean.compute_named_parameters(pooled_fits.beta, pooled_fits.phi)
    return _compute_initial_mu(mean_name, pooled_parameters, design.time)


def _average_time_bins(design: Design, y: Array) -> tuple[Array, Array, Array]:
    """Return each occupied bin's mean time, its weight, and its mean y per unit of dose."""
    rows = np.flatnonzero(design.time > 0)
    rows = rows[np.argsort(design.time[rows], kind="stable")]
    time = design.time[rows]
    edges = np.geomspace(time[0], time[-1], TIME_BIN_COUNT) * 0.999
    starts = np.unique(np.searchsorted(time, edges))
    counts = np.diff(starts, append=rows.size)
    y = y[:, rows] - (0 if design.row_dose is None else np.log(design.row_dose[rows]))
    means = np.add.reduceat(np.vstack([time, y]), starts, axis=1) / counts
    return means[0], counts / counts.sum(), means[1:].T


def _fit_binned_curve(mean: StructuralMean, time: Array, weights: Array, y: Array) -> Array:
    """Fit y[bin, dataset] by the Gauss–Newton method, from the best points of the mean's grid."""
    model, t = mean.model, time[:, None]
    grid = np.array(np.meshgrid(*(axis[1:-1] for axis in mean.search_grids)))
    grid = grid.reshape(len(grid), -1)
    shapes = mean.compute_nonlinear_term(t, grid)
    centred_shapes = shapes - weights @ shapes
    squares = (weights @ centred_shapes**2)[:, None] - 2 * (centred_shapes.T * weights) @ y
    points = np.argsort(squares, axis=0)[:GRID_START_COUNT].ravel()
    y = np.tile(y, GRID_START_COUNT)
    intercepts = weights @ (y - shapes[:, points])
    start = mean.compute_log_parameters(intercepts[None], grid[:, points])

    def compute_derivatives(phi: Array, problems: Array) -> tuple[Array, Array, Array]:
        curve, jacobian = model.evaluate_log_curve(t, phi, mean.duration)
        residuals, shift = y[:, problems] - curve, phi - start[:, problems]
        weighted = jacobian * weights[:, None]
        return (
            -(weights @ residuals**2 + RIDGE * (shift**2).sum(axis=0)) / 2,
            (weighted * residuals).sum(axis=1) - RIDGE * shift,
            compute_cross_products(weighted, jacobian) + RIDGE * np.eye(len(phi))[..., None],
        )

    phi, _ = maximise(compute_derivatives, start, start - 4, start + 4, tolerance=1e-5)
    values = np.fmax(compute_derivatives(phi, np.arange(points.size))[0], -np.inf)
    best_starts = values.reshape(GRID_START_COUNT, -1).argmax(axis=0)
    return model.order_rates(phi[:, best_starts * best_starts.size + np.arange(best_starts.size)])


def _compute_initial_mu(mean: str, pooled_parameters: dict[str, Array], time: Array) -> Array:
    """Compute μ from the pooled curve's parameters, with rates clipped away from 0 and ∞."""
    min_rate, max_rate = 0.02 / time.max(), 4 / time[time > 0].min()
    values = dict(pooled_parameters)
    slow_name, fast_name = ("k2", "k1") if "k2" in values else ("k", "ka")
    values[slow_name] = np.maximum(pooled_parameters[slow_name], min_rate)
    if fast_name in pooled_parameters:
        values[fast_name] = np.maximum(
            np.minimum(pooled_parameters[fast_name], max_rate), 1.5 * values[slow_name]
        )
    if "a1" in values:
        values["a1"] = np.clip(
            pooled_parameters["a1"], pooled_parameters["a2"] / 20, pooled_parameters["a2"] * 1e4
        )
    model = STRUCTURAL_MODELS[mean]
    return model.join_parameters(*model.read_parameters(values))
