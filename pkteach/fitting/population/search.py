"""Find a population model's highest maximum. A lower one can be mistaken for process noise.

One local search is not enough. Each restart here has a dataset that needs it, in
``tests/fitting/population/test_restarts.py``.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.linalg import select_batch
from pkteach.fitting.population import flip_flop
from pkteach.fitting.population.likelihood import Modes, PopulationLikelihood, estimate_loglik_error
from pkteach.fitting.population.parameters import A2_INDEX, SIGMA2_INDEX, PopulationCoordinates
from pkteach.fitting.population.subjects import Subjects
from pkteach.fitting.secant import SecantOptimiser
from pkteach.model.design import Design
from pkteach.progress import Progress

TOLERANCE = 1e-4  # in log-likelihood; Laplace's approximation has a far larger error
APPROXIMATE_TOLERANCE = 0.02  # for screening a curve, for residuals, and for a rounded limit
TIE_TOLERANCE = 2e-3  # log-likelihoods that differ by less are tied
MIN_RESTART_GAIN = 10 * TIE_TOLERANCE  # a restart that gains less has found the same maximum
MAX_RESTARTS = 15  # where ka is near k, the modes of hundreds of subjects need many rounds
MODE_CHANGE_DISTANCE = 0.5  # a larger move of a log parameter may be a change of mode


class PopulationOptimum(NamedTuple):
    """The best point found for each dataset, which is the last axis of every array."""

    x: Array
    loglik: Array
    converged: Array
    phi: Array
    score: Array
    information: Array

    @property
    def modes(self) -> Modes:
        """Each subject's mode at this optimum."""
        return Modes(self.phi, self.score, self.information)

    def take(self, dataset_indices: Array) -> "PopulationOptimum":
        """Return the optima of the selected datasets."""
        return PopulationOptimum(*(select_batch(a, dataset_indices) for a in self))

    def replace_where(
        self, dataset_indices: Array, other: "PopulationOptimum", mask: Array
    ) -> "PopulationOptimum":
        """Return a copy with the values of ``other`` at ``dataset_indices``, where ``mask``."""
        merged = PopulationOptimum(*(a.copy() for a in self))
        for target, source in zip(merged, other, strict=True):
            target[..., dataset_indices[mask]] = source[..., mask]
        return merged


@dataclass(frozen=True)
class PopulationSearch:
    """One population model on a batch of datasets. ``fixed`` holds parameters at given values."""

    subjects: Subjects
    parameters: PopulationCoordinates
    fixed: Mapping[str, Array]

    def take(self, dataset_indices: Array) -> "PopulationSearch":
        """Return the same model on the selected datasets."""
        fixed = {name: values[dataset_indices] for name, values in self.fixed.items()}
        return PopulationSearch(
            self.subjects.take(dataset_indices), self.parameters.take(dataset_indices), fixed
        )

    def replace_data(self, design: Design, y: Array, censored: Array | None) -> "PopulationSearch":
        """Return the same model on other subjects."""
        return replace(self, subjects=Subjects(design, self.subjects.model, y, censored))

    def release_parameter(self, name: str) -> "PopulationSearch":
        """Return the model in which the parameter ``name`` is estimated too."""
        return replace(self, fixed={k: v for k, v in self.fixed.items() if k != name})

    def build_likelihood(self, modes: Modes | None) -> PopulationLikelihood:
        """Build the likelihood, which skips the Kalman filter if σ² is fixed at zero."""
        has_process_noise = "sigma2" not in self.fixed or bool(self.fixed["sigma2"].any())
        return PopulationLikelihood(self.subjects, self.parameters, has_process_noise, modes)

    def find_local_maximum(
        self, start: Array, modes: Modes | None, tolerance: float = TOLERANCE
    ) -> PopulationOptimum:
        """Find the maximum reached from ``start``, with each subject kept near its mode."""
        likelihood, bounds = (
            self.build_likelihood(modes),
            self.parameters.get_bounds(start, self.fixed),
        )
        with Progress(label="Population fit") as progress:

            def compute_derivatives(x: Array, dataset_indices: Array) -> tuple[Array, Array, Array]:
                if start.shape[1] == 1:  # a study shows its own progress
                    progress.advance()
                return likelihood(x, dataset_indices)

            optimiser = SecantOptimiser(
                compute_derivatives, start, estimate_loglik_error(self.subjects)
            )
            converged = optimiser.maximise(*bounds, tolerance)
        return PopulationOptimum(optimiser.x, optimiser.value, converged, *likelihood.modes)

    def evaluate(self, x: Array) -> PopulationOptimum:
        """Compute the log-likelihood and the modes at ``x``, without optimising it."""

        def evaluate_from_modes(modes: Modes | None) -> PopulationOptimum:
            terms = self.build_likelihood(modes).compute_subject_terms(x, np.arange(x.shape[1]))
            loglik = terms.loglik.sum(axis=0)
            return PopulationOptimum(
                x, loglik, loglik > -np.inf, terms.phi, terms.score, terms.information
            )

        return evaluate_from_modes(self._select_higher_modes(evaluate_from_modes(None))[0])

    def find_maximum(self, start: Array, modes: Modes | None = None) -> PopulationOptimum:
        """Repeat the local search while a subject has a higher mode or the search has stalled."""
        optimum = self.find_local_maximum(start, modes)
        active_indices = np.arange(start.shape[1])
        for _ in range(MAX_RESTARTS):
            old_optimum = optimum.take(active_indices)
            modes, has_new_mode = self.take(active_indices)._select_higher_modes(old_optimum)
            restart_indices = np.flatnonzero(
                (has_new_mode | ~old_optimum.converged) & np.isfinite(old_optimum.loglik)
            )
            if not restart_indices.size:
                break
            active_indices, old_optimum = (
                active_indices[restart_indices],
                old_optimum.take(restart_indices),
            )
            new_optimum = self.take(active_indices).find_local_maximum(
                old_optimum.x, modes.take(restart_indices)
            )
            # Where a subject's mode is about to vanish, the likelihood has a corner. Its gradient
            # is not zero there, but a fresh start that gains nothing shows it to be a maximum.
            has_improved = new_optimum.loglik > old_optimum.loglik + MIN_RESTART_GAIN
            optimum = optimum.replace_where(active_indices, new_optimum, has_improved)
            optimum.converged[active_indices[~has_improved]] = True
            active_indices = active_indices[has_improved]
            if not active_indices.size:
                break
        return optimum

    def _select_higher_modes(self, optimum: PopulationOptimum) -> tuple[Modes, Array]:
        """Return each subject's higher mode, and whether any changed in each dataset."""
        dataset_count = optimum.loglik.size
        if not self.subjects.model.has_linear_flip_flop:
            return optimum.modes, np.zeros(dataset_count, dtype=bool)
        units = self.build_likelihood(None).build_units(optimum.x, np.arange(dataset_count))
        modes, is_flipped = flip_flop.select_higher_modes(
            self.subjects, units, optimum.modes.flatten()
        )
        return modes.split_by_dataset(dataset_count), is_flipped.reshape(-1, dataset_count).sum(
            axis=0
        ) > 0

    def select_flip_flop_branch(self, optimum: PopulationOptimum) -> PopulationOptimum:
        """Return ``optimum``, or the fit with all rates swapped if that is clearly better."""
        if not self.subjects.model.has_linear_flip_flop:
            return optimum
        mu, omega, noise = self.parameters.compute_values(optimum.x)
        margin, gain = (
            flip_flop.compute_flip_margin(mu),
            flip_flop.predict_flip_gain(optimum.modes, mu, omega),
        )
        active_indices = np.flatnonzero(gain > margin - flip_flop.MAX_LOGLIK_DEFICIT)
        if not active_indices.size:
            return optimum
        search, old_optimum = self.take(active_indices), optimum.take(active_indices)
        start = search.parameters.build_start(
            flip_flop.build_flip_matrix(len(mu)) @ mu[:, active_indices], noise[:, active_indices]
        )
        new_optimum = search.find_maximum(start, flip_flop.flip_modes(old_optimum.modes))
        contender_indices = np.flatnonzero(
            new_optimum.converged
            & (new_optimum.loglik > old_optimum.loglik + margin[active_indices].clip(max=0))
        )
        if not contender_indices.size:
            return optimum
        active_indices, old_optimum, new_optimum = (
            active_indices[contender_indices],
            old_optimum.take(contender_indices),
            new_optimum.take(contender_indices),
        )
        return optimum.replace_where(
            active_indices,
            new_optimum,
            self.take(active_indices)._is_better_branch(
                new_optimum, old_optimum, margin[active_indices]
            ),
        )

    def _is_better_branch(
        self, new_optimum: PopulationOptimum, old_optimum: PopulationOptimum, margin: Array
    ) -> Array:
        """Return whether the new branch is the better one.

        Process noise can mimic the wrong branch, and the wrong branch process noise, so
        each branch is scored by the better of its two models. σ² costs 1, as it does in AIC.
        """
        old_score, new_score = (
            np.fmax(optimum.loglik, self.fit_process_noise(optimum)[1].loglik - 1)
            for optimum in (old_optimum, new_optimum)
        )
        # A branch that does without the other's process noise needs no margin.
        explains_noise = (old_score > old_optimum.loglik) & (new_optimum.loglik > old_score)
        return (new_score > old_score + margin) | explains_noise

    def fit_process_noise(
        self, ode_optimum: PopulationOptimum, pilot_step: Array | None = None
    ) -> tuple[PopulationOptimum, PopulationOptimum]:
        """Return the rechecked maximum at σ² = 0, and the maximum with σ² estimated.

        ``pilot_step`` is the difference between the two maxima in a pilot fit, if known.
        """
        sde_search = self.release_parameter("sigma2")
        start = ode_optimum.x if pilot_step is None else ode_optimum.x + pilot_step
        sde_optimum = sde_search._restart_without_additive_error(
            sde_search.find_maximum(start, ode_optimum.modes)
        )
        # A gain may be that of a better mode, which the smaller model could have had too.
        has_new_mode = (
            np.abs(sde_optimum.phi - ode_optimum.phi).max(axis=(0, 1)) > MODE_CHANGE_DISTANCE
        )
        active_indices = np.flatnonzero(
            has_new_mode & (sde_optimum.loglik > ode_optimum.loglik + TIE_TOLERANCE)
        )
        if active_indices.size:
            # After a pilot, which has tried the larger model's parameters, only the modes are new.
            start = sde_optimum.x if pilot_step is None else ode_optimum.x
            new_optimum = self.take(active_indices).find_maximum(
                start[:, active_indices], sde_optimum.modes.take(active_indices)
            )
            is_higher = new_optimum.loglik > ode_optimum.loglik[
                active_indices
            ] + estimate_loglik_error(self.subjects)
            ode_optimum = ode_optimum.replace_where(active_indices, new_optimum, is_higher)
        has_improved = (sde_optimum.x[SIGMA2_INDEX] > 0) & (
            sde_optimum.loglik > ode_optimum.loglik + TIE_TOLERANCE
        )
        return ode_optimum, sde_optimum.replace_where(
            np.arange(has_improved.size), ode_optimum, ode_optimum.converged & ~has_improved
        )

    def _restart_without_additive_error(self, optimum: PopulationOptimum) -> PopulationOptimum:
        """Return ``optimum``, or a higher maximum with process noise for additive error.

        Both let the late, low samples scatter more, so the likelihood can have a peak for each.
        """
        r2, a2, _ = self.parameters.compute_values(optimum.x)[2]
        low_concentration = np.exp(np.quantile(self.subjects.y, 0.1, axis=1))
        # Restart where the additive error dominates in at least a tenth of the samples.
        active_indices = np.flatnonzero(a2 > r2 * low_concentration**2)
        if not active_indices.size:
            return optimum
        old_optimum = optimum.take(active_indices)
        start = old_optimum.x.copy()
        start[A2_INDEX], start[SIGMA2_INDEX] = 0, np.maximum(start[SIGMA2_INDEX], 1)
        new_optimum = self.take(active_indices).find_maximum(start, old_optimum.modes)
        return optimum.replace_where(
            active_indices,
            new_optimum,
            new_optimum.converged & (new_optimum.loglik > old_optimum.loglik + TIE_TOLERANCE),
        )
