"""Choose the mean, since a misspecified mean can be mistaken for process noise.

Each mean is fitted with both sources of variation, and is rejected if a mean with more
parameters fits better in a likelihood-ratio test at about 1%. The fallback has a free shape.
"""

from contextlib import suppress
from math import sqrt
from typing import NamedTuple

from pkteach.errors import InputError
from pkteach.fitting.result import Fit
from pkteach.fitting.single_dataset import fit_candidate
from pkteach.model.dataset import Dataset
from pkteach.model.means import choose_flexible_mean

PARAMETRIC_MEANS = ("linear", "oral", "biexponential")
INFUSION_MEANS = ("infusion", "infusion_2cpt")
# A mean is chosen on about this many samples. A misfit that they cannot show is too small to be
# mistaken for a variance component, even in the largest study.
MAX_SELECTION_SAMPLES = 20_000


class MeanChoice(NamedTuple):
    """The name of a mean, and a note that explains the choice."""

    mean: str
    note: str


def choose_mean(data: Dataset, method: str = "ml") -> MeanChoice:
    """Choose the simplest mean that ``method`` allows and the data do not reject."""
    subsample = subsample_for_mean_choice(data)
    reference_fit = fit_free_shape_mean(subsample)
    if reference_fit is None or reference_fit.fitter.mean.n_parameters <= 2:
        return MeanChoice("linear", "Mean: linear. There are too few samples or times to check it.")
    names = PARAMETRIC_MEANS if data.design.duration is None else INFUSION_MEANS
    fits_by_mean = _fit_parametric_means(
        subsample, names if method == "ml" else ("linear",), reference_fit
    )
    rejected_means: list[str] = []
    for mean_name, parametric_fit in fits_by_mean.items():
        if not any(
            is_significantly_better(other_fit, parametric_fit, subsample)
            for other_fit in [*fits_by_mean.values(), reference_fit]
        ):
            rejected_note = f" Rejected: {', '.join(rejected_means)}." if rejected_means else ""
            return MeanChoice(
                mean_name, f"Mean: {mean_name}, the simplest that fits.{rejected_note}"
            )
        rejected_means.append(mean_name)
    mean_name = choose_flexible_mean(data.design)
    fallback_reason = (
        f"none of the pharmacokinetic curves fits. Rejected: {', '.join(rejected_means)}"
        if len(rejected_means) > 1
        else f"the {rejected_means[0]} mean does not fit, and no other curve was tried"
        if rejected_means
        else "no pharmacokinetic curve can be shared by these subjects"
    )
    return MeanChoice(
        mean_name, f"Mean: {mean_name}, which has a free shape, because {fallback_reason}."
    )


def subsample_for_mean_choice(data: Dataset) -> Dataset:
    """Subsample a large study, unless a common schedule makes all subjects as fast to fit."""
    return data if data.design.is_common else data.sample_subjects(MAX_SELECTION_SAMPLES)


def fit_free_shape_mean(data: Dataset) -> Fit | None:
    """Fit a free-shape mean; return ``None`` if it is unidentifiable or does not converge."""
    with suppress(InputError):
        free_shape_fit = fit_candidate(data, "me_sde", mean=choose_flexible_mean(data.design))
        return free_shape_fit if free_shape_fit.converged else None
    return None


def is_significantly_better(larger_fit: Fit, smaller_fit: Fit, data: Dataset) -> bool:
    """Test whether the larger mean improves the likelihood significantly at the 1% level."""
    added_parameter_count = larger_fit.n_parameters - smaller_fit.n_parameters
    if added_parameter_count <= 0:
        return False
    # Bartlett's correction for a small sample, and Wilson and Hilferty's 99% point of χ².
    bartlett_correction = (
        1 - (larger_fit.n_parameters - added_parameter_count / 2) / data.n_observations
    )
    critical_value = (
        added_parameter_count
        * (1 - 2 / (9 * added_parameter_count) + 2.326 * sqrt(2 / (9 * added_parameter_count))) ** 3
    )
    return 2 * (larger_fit.loglik - smaller_fit.loglik) * bartlett_correction > critical_value


def _fit_parametric_means(
    data: Dataset, mean_names: tuple[str, ...], free_shape_fit: Fit
) -> dict[str, Fit]:
    """Fit each identifiable mean, keeping those with fewer parameters than ``free_shape_fit``."""
    fits = {}
    for name in mean_names:
        with suppress(InputError):
            fits[name] = fit_candidate(data, "me_sde", mean=name)
    return {
        name: fit for name, fit in fits.items() if fit.n_parameters < free_shape_fit.n_parameters
    }
