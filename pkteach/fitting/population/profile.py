"""The profile likelihood of a population model's σ², r² or a²."""

from dataclasses import replace

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.population.parameters import A2_INDEX, R2_INDEX
from pkteach.fitting.population.result import PopulationFits
from pkteach.fitting.population.search import APPROXIMATE_TOLERANCE
from pkteach.fitting.population.subjects import NOISE_NAMES


class PopulationProfile:
    """The ``ProfileLikelihood`` of one variance of a population model.

    If ``is_approximate``, each deviance takes one coarse search, which gives a limit to two digits.
    """

    is_signed = False

    def __init__(
        self, fits: PopulationFits, component: str, *, is_approximate: bool = False
    ) -> None:
        self.fits, self.component, self.is_approximate = fits, component, is_approximate
        self.precision = 0.02 if is_approximate else 2e-3  # on the square root of the deviance
        self.units = dict(zip(NOISE_NAMES, fits.search.parameters.units[R2_INDEX:], strict=True))

    @np.errstate(all="ignore")
    def compute_deviance(self, values: Array, dataset_indices: Array) -> Array:
        """Compute 2(log L at the maximum − log L at the maximum with the variance fixed)."""
        search, optimum = (
            self.fits.search.take(dataset_indices),
            self.fits.optimum.take(dataset_indices),
        )
        constrained_search = replace(search, fixed={**search.fixed, self.component: values})
        x = optimum.x.copy()
        if self.is_approximate:
            held = constrained_search.find_local_maximum(x, optimum.modes, APPROXIMATE_TOLERANCE)
        else:  # the other error starts from above, in case it must grow from zero
            x[[R2_INDEX, A2_INDEX]] = np.maximum(x[[R2_INDEX, A2_INDEX]], 1)
            held = constrained_search.find_maximum(x, optimum.modes)
        return np.maximum(2 * (optimum.loglik - held.loglik), 0)
