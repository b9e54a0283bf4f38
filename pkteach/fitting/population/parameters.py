"""Coordinates in which a population model is a box.

They are μ; then c₁, c₂ and d₂, d₃, ... with Ω = ccᵀ + diag(0, d₂, d₃, ...), so that clearance and
volume may have any correlation; then r², a² and σ². A variance is searched as
log(1 + variance / unit), so its lower bound is an exact zero.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.population.subjects import NOISE_NAMES

R2_INDEX, A2_INDEX, SIGMA2_INDEX = -3, -2, -1  # among the coordinates and among the units
SD_UNIT = 0.2
STARTING_VARIANCE = 0.1  # of each log parameter
MIN_R2 = 1e-6  # an error of 0.1% represents none, which would make a covariance singular
MAX_VARIANCE = 4.0  # of a log parameter: a CV of over 700%
MAX_MU_CHANGE = 8.0  # of a log parameter, from its initial value


@dataclass(frozen=True)
class PopulationCoordinates:
    """The map between coordinates x[coordinate, problem] and a population's parameters.

    Attributes:
        q: the number of parameters that a subject has.
        units: for each d and each variance of the noise, a value with a negligible effect.
    """

    q: int
    units: Array

    @classmethod
    def from_data(cls, q: int, time: Array, y: Array) -> "PopulationCoordinates":
        """Choose units for each dataset of y[dataset, sample], so that results are scale-free."""
        units = np.full((q + 2, len(y)), 0.01)
        units[R2_INDEX] = 0.001
        units[A2_INDEX] = 0.01 * np.exp(2 * y.min(axis=1))  # an error of 10% in the lowest sample
        # The coordinate of σ² is nearly linear, so that few steps lead away from zero.
        units[SIGMA2_INDEX] = 0.16 / time.max()
        return cls(q, units)

    def take(self, dataset_indices: Array) -> "PopulationCoordinates":
        """Return the coordinates of the selected datasets."""
        return PopulationCoordinates(self.q, self.units[:, dataset_indices])

    def compute_values(self, x: Array) -> tuple[Array, Array, Array]:
        """Compute μ, Ω and the noise variances at ``x``."""
        q, (c, variances) = self.q, self._decode_coordinates(x)
        omega = np.zeros((q, q, x.shape[1]))
        omega[:2, :2] = c[:, None] * c
        omega[range(1, q), range(1, q)] += variances[: q - 1]
        return x[:q], omega, variances[q - 1 :]

    def compute_estimates(self, x: Array) -> tuple[Array, Array, dict[str, Array]]:
        """Compute μ, Ω and the noise variances by name, with negligible values set to zero."""
        q, x = self.q, x.copy()
        c = x[q : q + 2]
        c[np.abs(c) <= 0.01] = 0  # a CV of 0.2%; zero is no bound of c, so is never reached
        mu, omega, noise = self.compute_values(x)
        noise[R2_INDEX, noise[R2_INDEX] <= 1.001 * MIN_R2] = 0
        return mu, omega, dict(zip(NOISE_NAMES, noise, strict=True))

    def _decode_coordinates(self, x: Array) -> tuple[Array, Array]:
        return SD_UNIT * np.sinh(x[self.q : self.q + 2]), self.units * np.expm1(x[self.q + 2 :])

    def compute_jacobians(self, x: Array) -> tuple[Array, Array]:
        """Compute ∂Ω/∂x as [coordinate, row, column, problem], and each noise variance's ∂/∂x."""
        q, (c, variances) = self.q, self._decode_coordinates(x)
        variance_derivatives = variances + self.units
        omega_jacobian = np.zeros((q + 1, q, q, x.shape[1]))
        omega_jacobian[[0, 1], [0, 1], :2] = SD_UNIT * np.cosh(x[q : q + 2, None]) * c
        omega_jacobian += omega_jacobian.swapaxes(1, 2).copy()
        omega_jacobian[range(2, q + 1), range(1, q), range(1, q)] = variance_derivatives[: q - 1]
        return omega_jacobian, variance_derivatives[q - 1 :]

    def build_start(
        self, mu: Array, noise: Array, variances: Array | float = STARTING_VARIANCE
    ) -> Array:
        """Build the coordinates of ``mu``, of ``noise``, and of a diagonal Ω of ``variances``."""
        c, diagonal = np.zeros_like(mu[:2]), np.broadcast_to(variances, mu.shape)
        c[0] = np.arcsinh(np.sqrt(diagonal[0]) / SD_UNIT)
        return np.vstack([mu, c, np.log1p(np.vstack([diagonal[1:], noise]) / self.units)])

    def get_bounds(self, x: Array, fixed: Mapping[str, Array | float]) -> tuple[Array, Array]:
        """Return the bounds around ``x``; equal for the ``fixed`` variances and correlation."""
        q, max_c_coordinate = self.q, np.arcsinh(np.sqrt(MAX_VARIANCE) / SD_UNIT)
        lower, upper = np.zeros_like(x), np.full_like(x, 60)
        lower[:q], upper[:q] = x[:q] - MAX_MU_CHANGE, x[:q] + MAX_MU_CHANGE
        lower[q : q + 2], upper[q : q + 2] = -max_c_coordinate, max_c_coordinate
        upper[q + 2 : R2_INDEX] = np.log1p(MAX_VARIANCE / self.units[:R2_INDEX])
        lower[R2_INDEX] = np.log1p(MIN_R2 / self.units[R2_INDEX])
        for k, name in enumerate(NOISE_NAMES, start=R2_INDEX):
            if name in fixed:
                fixed_coordinate = np.log1p(fixed[name] / self.units[k])
                lower[k] = upper[k] = np.maximum(fixed_coordinate, lower[k])
        if "correlation" in fixed:
            lower[q + 1] = upper[q + 1] = 0
        return lower, upper
