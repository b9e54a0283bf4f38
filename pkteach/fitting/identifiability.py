"""Reject a fit whose parameters the design cannot identify, with the reason."""

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import InputError
from pkteach.model.design import Design
from pkteach.model.means import Mean
from pkteach.model.structural import STRUCTURAL_MODELS
from pkteach.model.variances import COMPONENTS, MODELS, list_estimated_components

MAX_SAMPLES_PER_SUBJECT = 10_000
MIN_POPULATION_SUBJECTS = 3


def check_identifiable(
    design: Design, mean: Mean, candidates: tuple[str, ...], r2_known: bool
) -> None:
    """Check that the mean and each candidate's variances can be estimated.

    Variances can be told apart if their covariance patterns are linearly independent on the design.

    Args:
        design: the subjects and their sampling times.
        mean: the family of curves.
        candidates: their names.
        r2_known: whether r² is given, and so needs no estimating.

    Raises:
        InputError: if they cannot, with the cause.

    Examples:
        >>> from pkteach.model.means import make_mean
        >>> design = Design([2], n_subjects=30)
        >>> check_identifiable(design, make_mean("saturated", design), ("me_ode",), r2_known=False)
        Traceback (most recent call last):
        pkteach.errors.InputError: this design cannot identify 'me_ode' (Mixed ODE): with one \
sample per subject, τ² and r² cannot be told apart. Check the column of subjects, or give a known r²
    """
    if design.counts.max() > MAX_SAMPLES_PER_SUBJECT:
        raise InputError(
            f"a subject has more than {MAX_SAMPLES_PER_SUBJECT:,} samples, the limit; "
            f"got {design.counts.max():,}"
        )
    distinct_time_count = np.unique(design.times).size
    if distinct_time_count < mean.n_parameters:
        raise InputError(
            f"the {mean.name} mean has {mean.n_parameters} parameters, so it needs as many "
            f"distinct sampling times, but there are {distinct_time_count}"
        )
    sample_pairs = _list_sample_pairs(design)
    for name in candidates:
        estimated_components = list_estimated_components(name, r2_known=r2_known)
        reason = _find_unidentifiable_reason(design, mean, estimated_components, sample_pairs)
        if reason:
            raise InputError(
                f"this design cannot identify {name!r} ({MODELS[name].label}): {reason}"
            )


def check_population(design: Design, mean: str) -> None:
    """Raise ``InputError`` unless ``design`` can identify a population model on ``mean``."""
    if mean not in STRUCTURAL_MODELS:
        raise InputError(
            f"a population model needs a curve with a clearance and a volume, and the {mean} mean "
            f"has none: use {', '.join(STRUCTURAL_MODELS)} or auto"
        )
    parameter_count, distinct_times = (
        len(STRUCTURAL_MODELS[mean].parameter_names),
        np.unique(design.times),
    )
    is_met_by_requirement = {
        f"{parameter_count + 1} distinct sampling times": distinct_times.size > parameter_count,
        f"{MIN_POPULATION_SUBJECTS} subjects": design.n_subjects >= MIN_POPULATION_SUBJECTS,
        "one subject with two samples": design.counts.max() > 1,
        f"{3 * parameter_count + 6} samples": design.n_observations >= 3 * parameter_count + 6,
    }
    for requirement, is_met in is_met_by_requirement.items():
        if not is_met:
            compartment_model_label = STRUCTURAL_MODELS[mean].label
            raise InputError(
                f"a population model ({compartment_model_label}) needs at least {requirement}"
            )


def _find_unidentifiable_reason(
    design: Design, mean: Mean, estimated_components: tuple[str, ...], sample_pairs: list[Array]
) -> str | None:
    if set(estimated_components) - {"sigma2", "r2"} and design.n_subjects < 2:
        return "a variance between subjects needs at least two subjects"
    if design.n_observations < mean.n_parameters + len(estimated_components):
        return f"{design.n_observations} samples are too few for its parameters"
    if not estimated_components or _are_independent(
        [
            COMPONENTS[component_name].pattern(*sample_pairs)
            for component_name in estimated_components
        ]
    ):
        return None
    *leading_symbols, last_symbol = (
        COMPONENTS[component_name].symbol for component_name in estimated_components
    )
    symbols_text = (
        f"{', '.join(leading_symbols)} and {last_symbol}"
        if leading_symbols
        else f"{last_symbol} and zero"
    )
    if design.counts.max() == 1:
        remedy = "Check the column of subjects" + (
            ", or give a known r²" if "r2" in estimated_components else ""
        )
        return f"with one sample per subject, {symbols_text} cannot be told apart. {remedy}"
    return f"{symbols_text} cannot be told apart without more distinct sampling times per subject"


def _list_sample_pairs(design: Design) -> list[Array]:
    """Pair each sample with itself and its two predecessors, which distinguishes the patterns."""
    sample_count = design.counts[0] if design.is_common else design.n_observations
    time, subject = design.time[:sample_count], design.subject[:sample_count]
    later_indices_by_lag = [np.arange(sample_count)] + [
        lag + np.flatnonzero(subject[lag:] == subject[:-lag]) for lag in (1, 2)
    ]
    earlier_sample_indices, later_sample_indices = (
        np.concatenate(
            [indices_at_lag - lag for lag, indices_at_lag in enumerate(later_indices_by_lag)]
        ),
        np.concatenate(later_indices_by_lag),
    )
    return [
        time[earlier_sample_indices],
        time[later_sample_indices],
        earlier_sample_indices == later_sample_indices,
    ]


def _are_independent(covariance_patterns: list[Array]) -> bool:
    gram_matrix = np.array(
        [
            [row_pattern @ column_pattern for column_pattern in covariance_patterns]
            for row_pattern in covariance_patterns
        ]
    )
    pattern_norms = np.sqrt(gram_matrix.diagonal())
    return bool(
        pattern_norms.all()
        and np.linalg.det(gram_matrix / np.outer(pattern_norms, pattern_norms)) > 1e-14
    )
