"""Rules for choosing one candidate, applied to a batch of datasets."""

from typing import NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import InputError
from pkteach.fitting.fits import Fits
from pkteach.fitting.fitter import Fitter
from pkteach.inference.heldout import compute_held_out_scores
from pkteach.model.dataset import Datasets
from pkteach.model.variances import CANDIDATES, POPULATION_CANDIDATES

UNDECIDED = -1

# P(χ²₁ > 2.7055) = 0.10, so this is the 5% point of the 50:50 mixture of zero and χ²₁.
MIXTURE_CRITICAL_VALUE = 2.705543454095404

#: For each model family, the candidates at each step of forward selection.
FORWARD_STEPS = {
    frozenset(CANDIDATES): (("ode",), ("sde", "me_ode"), ("me_sde",)),
    frozenset(POPULATION_CANDIDATES): (("pop_ode",), ("pop_sde",)),
}


class Choice(NamedTuple):
    """The result of applying a criterion to each dataset of a batch."""

    chosen: Array  #: the candidate's index, or UNDECIDED if any fit failed
    failed: Array  #: [candidate, dataset]
    cost: Array  #: [candidate, dataset]; minimised, except by forward tests


def apply_criterion(
    fitter: Fitter,
    fits_by_candidate: dict[str, Fits],
    criterion: str,
    dataset_batch: Datasets | None,
    fold_count: int,
) -> Choice:
    """Apply a criterion to each dataset. Only the held-out score reads ``dataset_batch``."""
    criterion_values = np.array(
        [-2 * candidate_fits.loglik for candidate_fits in fits_by_candidate.values()]
    )
    parameter_counts = np.array(
        [candidate_fits.n_parameters for candidate_fits in fits_by_candidate.values()]
    )[:, None]
    if criterion == "heldout":
        assert dataset_batch is not None
        criterion_values = -np.array(
            list(compute_held_out_scores(fitter, dataset_batch, fold_count).values())
        )
    elif criterion != "lrt":
        criterion_values += fitter.penalties[criterion] * parameter_counts
    is_fit_failed = ~np.array(
        [candidate_fits.converged for candidate_fits in fits_by_candidate.values()]
    ) | np.isnan(criterion_values)
    # Ties go to the candidate with the fewest parameters.
    chosen_candidate_indices = (
        _choose_by_tests(fitter, criterion_values, parameter_counts)
        if criterion == "lrt"
        else np.argmin(criterion_values + 1e-7 * parameter_counts, 0)
    )
    return Choice(
        np.where(is_fit_failed.any(axis=0), UNDECIDED, chosen_candidate_indices),
        is_fit_failed,
        criterion_values,
    )


def _choose_by_tests(fitter: Fitter, deviance: Array, parameter_counts: Array) -> Array:
    """Choose by tests within each model family, then by AIC, as families are not nested."""
    candidate_families = [frozenset(candidate_family) for candidate_family in fitter.families]
    if not all(candidate_family in FORWARD_STEPS for candidate_family in candidate_families):
        raise InputError(
            f'criterion "lrt" steps through exactly {", ".join(CANDIDATES)}; or through both '
            f"population models; or all six. Got candidates={fitter.candidates!r}"
        )
    family_winner_indices = np.array(
        [
            _run_forward_selection(fitter, deviance, FORWARD_STEPS[candidate_family])
            for candidate_family in candidate_families
        ]
    )
    family_winner_aic = np.take_along_axis(
        deviance + 2 * parameter_counts, family_winner_indices, axis=0
    )
    return np.asarray(np.choose(family_winner_aic.argmin(axis=0), family_winner_indices))


def _run_forward_selection(
    fitter: Fitter, deviance: Array, candidates_by_step: tuple[tuple[str, ...], ...]
) -> Array:
    """Move to the best candidate of each step in turn, until a 5% test does not reject."""
    chosen_index = np.full(deviance.shape[1], fitter.candidates.index(candidates_by_step[0][0]))
    dataset_indices = np.arange(deviance.shape[1])
    has_rejected_every_null = np.ones(dataset_indices.size, dtype=bool)
    for step_candidates in candidates_by_step[1:]:
        step_indices = np.array(
            [fitter.candidates.index(candidate_name) for candidate_name in step_candidates]
        )
        best_index = step_indices[deviance[step_indices].argmin(axis=0)]
        likelihood_ratio = (
            deviance[chosen_index, dataset_indices] - deviance[best_index, dataset_indices]
        )
        has_rejected_every_null &= likelihood_ratio > MIXTURE_CRITICAL_VALUE
        chosen_index = np.where(has_rejected_every_null, best_index, chosen_index)
    return chosen_index
