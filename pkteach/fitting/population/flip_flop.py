"""An oral curve is unchanged if absorption and elimination swap their rates ("flip-flop").

So each subject's posterior has two modes, and so has the population's likelihood.
"""

from typing import cast

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.linalg import multiply_matrices, multiply_vector
from pkteach.fitting.population.laplace import SubjectUnits, find_modes
from pkteach.fitting.population.likelihood import Modes
from pkteach.fitting.population.subjects import Subjects

#: Absorption is taken to be the faster rate, unless the swap gains this much log-likelihood.
FLIP_MARGIN = 2.0
#: A swap is tried unless its predicted log-likelihood is lower by more than this.
MAX_LOGLIK_DEFICIT = 4.0
MIN_MODE_GAIN = 0.05  # by less than this, one mode is not known to be above the other


def build_flip_matrix(parameter_count: int) -> Array:
    """Return the map from (log CL, log V, log ka, ...) to the same curve with swapped rates."""
    matrix = np.eye(parameter_count)
    matrix[1:3, :3] = [[1, 0, -1], [1, -1, 0]]
    return matrix


def flip_modes(modes: Modes) -> Modes:
    """Return the modes of the same curves with the two rates swapped."""
    flip_matrix = build_flip_matrix(len(modes.phi))
    information = np.einsum("ba,bc...,cd->ad...", flip_matrix, modes.information, flip_matrix)
    return Modes(
        multiply_vector(flip_matrix, modes.phi),
        multiply_vector(flip_matrix.T, modes.score),
        information,
    )


def select_higher_modes(
    subjects: Subjects, units: SubjectUnits, modes: Modes
) -> tuple[Modes, Array]:
    """Return the higher of each unit's two modes, and whether it is the flipped one."""
    alpha, log_posterior = flip_modes(modes).predict_mode(units)
    trial_indices = np.flatnonzero(
        log_posterior > modes.predict_mode(units)[1] - MAX_LOGLIK_DEFICIT
    )
    is_flipped = np.zeros(log_posterior.size, dtype=bool)
    if not trial_indices.size:
        return modes, is_flipped
    # Both modes are searched for in one call, side by side, so that they are equally precise.
    paired_units = units.take(np.repeat(trial_indices, 2))
    starts = np.stack([modes.score[:, trial_indices], alpha[:, trial_indices]], axis=-1).reshape(
        len(alpha), -1
    )
    mode_alpha, log_posteriors, terms = find_modes(subjects, paired_units, starts, exact=False)
    improved_indices = np.flatnonzero(log_posteriors[1::2] > log_posteriors[::2] + MIN_MODE_GAIN)
    is_flipped[trial_indices[improved_indices]] = True
    selected_modes = Modes(*(a.copy() for a in modes))
    new_fields = paired_units.compute_phi(mode_alpha), terms.score[:, 0], terms.information[:, :, 0]
    for target, source in zip(selected_modes, new_fields, strict=True):
        target[..., trial_indices[improved_indices]] = source[..., 2 * improved_indices + 1]
    return selected_modes, is_flipped


def compute_flip_margin(mu: Array) -> Array:
    """Return the gain that a swap requires; negative if it makes absorption the faster rate."""
    log_cl, log_v, log_ka = mu[:3]
    return cast(Array, np.where(log_ka > log_cl - log_v, FLIP_MARGIN, -FLIP_MARGIN))


def predict_flip_gain(modes: Modes, mu: Array, omega: Array) -> Array:
    """Predict each dataset's gain in log-likelihood if all its subjects swap their rates.

    The model has no correlation of ka with CL and V, and on the wrong branch the subjects' own
    parameters show one. So the branch on which they look the less spread out fits the better.
    """
    eta, prior = modes.phi - mu[:, None], omega[:, :, None]
    posterior_covariance = prior - multiply_matrices(
        prior, multiply_matrices(modes.compute_precision(omega), prior)
    )
    covariance = (eta[:, None] * eta + posterior_covariance).mean(axis=2)
    flip_matrix = build_flip_matrix(len(mu))
    flipped_covariance = np.einsum("ab,bcd,ec->aed", flip_matrix, covariance, flip_matrix)
    return cast(
        Array,
        modes.phi.shape[1]
        / 2
        * (_compute_block_log_det(covariance) - _compute_block_log_det(flipped_covariance)),
    )


def _compute_block_log_det(covariance: Array) -> Array:
    """Compute the log determinant under the model's structure: a block for CL and V, and ka."""
    regularised = covariance + 1e-3 * np.eye(len(covariance))[..., None]  # a variance may be zero
    return cast(
        Array,
        np.log(
            (regularised[0, 0] * regularised[1, 1] - regularised[0, 1] ** 2) * regularised[2, 2]
        ),
    )
