"""The optimiser's objective: the log-likelihood as a function of the coordinates."""

from pkteach.array_types import Array
from pkteach.fitting.likelihood import Likelihood, LikelihoodTerms
from pkteach.fitting.parameters import Coordinates
from pkteach.model.variance_components import Theta


class Surface:
    """The log-likelihood over the coordinates, at the best common scale of the variances.

    Points are x[coordinate, point, dataset], or x[coordinate, point, 1] if the datasets share
    them. ``dataset_indices`` selects the datasets to evaluate.
    """

    def __init__(self, likelihood: Likelihood, coordinates: Coordinates, r2: float | None) -> None:
        self.likelihood, self.coordinates, self.r2 = likelihood, coordinates, r2

    def __call__(self, x: Array, dataset_indices: Array) -> Array:
        """Return the log-likelihood as [point, dataset]."""
        likelihood_terms, variance_scale = self.compute_terms(x, dataset_indices)
        return self.likelihood.combine_terms(
            likelihood_terms.log_det, likelihood_terms.squares, variance_scale
        )

    def compute_terms(self, x: Array, dataset_indices: Array) -> tuple[LikelihoodTerms, Array]:
        """Compute the likelihood's terms, and the factor that converts ratios to variances."""
        variance_ratios = self.coordinates.compute_variances(x)
        likelihood_terms = self.likelihood.compute_terms(
            variance_ratios, x[self.coordinates.n_variances :], dataset_indices
        )
        return likelihood_terms, self.compute_scale(
            variance_ratios, likelihood_terms.squares, self.likelihood.df
        )

    def compute_scale(
        self, variance_ratios: Theta, weighted_sum_of_squares: Array, df: int
    ) -> Array:
        """Compute the variances' common factor: from a known r², or else the mean square."""
        return self.r2 / variance_ratios["r2"] if self.r2 else weighted_sum_of_squares / df

    def get_bounds(self, candidate: str) -> tuple[Array, Array]:
        """Return the lower and the upper bounds of a candidate's coordinates."""
        return self.coordinates.get_bounds(candidate)

    def complete_solution(self, x: Array, dataset_indices: Array) -> tuple[Array, Array]:
        """Return the endpoints x[coordinate, dataset] of searches, with their log-likelihoods."""
        return x, self(x[:, None], dataset_indices)[0]
