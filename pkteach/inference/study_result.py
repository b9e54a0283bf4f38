"""The result of a selection study, with the Monte Carlo error of each statistic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import validate_choice
from pkteach.fitting.fits import Fits
from pkteach.fitting.fitter import Fitter
from pkteach.inference import CRITERIA
from pkteach.inference.criteria import Choice
from pkteach.model.population import Population
from pkteach.model.simulation import Scenario
from pkteach.model.variances import LABELS, SYMBOLS, Variances
from pkteach.tables import (
    STANDARD_ERROR_NOTE,
    Table,
    Tabular,
    format_estimate,
    format_share,
    monte_carlo_se,
)

MAX_STORED_REPLICATES = 10_000  # replicates whose estimates are stored; summaries cover all


class Tally(NamedTuple):
    """Running totals for one scenario."""

    chosen: Array  #: [candidate]
    failed: Array  #: [candidate]
    sums: Array  #: [statistic, component, candidate] of 1, zeros, errors, their squares, 4th powers
    estimates: Array  #: [component, candidate, replicate]

    def merge(self, other_tally: "Tally") -> "Tally":
        """Add the totals of ``other_tally``, and append its estimates."""
        merged_estimates = np.concatenate([self.estimates, other_tally.estimates], axis=-1)
        return Tally(
            self.chosen + other_tally.chosen,
            self.failed + other_tally.failed,
            self.sums + other_tally.sums,
            merged_estimates,
        )


class Outcomes(NamedTuple):
    """The choice and estimates for each dataset, which is the last axis of every array."""

    chosen: Array
    failed: Array  #: [candidate, dataset]
    converged: Array  #: [candidate, dataset]
    estimates: Array  #: [component, candidate, dataset]

    def take(self, datasets: slice) -> "Outcomes":
        """Return the outcomes of a slice of the datasets."""
        return Outcomes(*(outcome_field[..., datasets] for outcome_field in self))


def collect_outcomes(
    fits_by_candidate: dict[str, Fits], fitter: Fitter, criterion_choice: Choice
) -> Outcomes:
    """Collect the choices, with the estimates that a study stores."""
    component_names = fitter.reported_components
    converged = np.array(
        [candidate_fits.converged for candidate_fits in fits_by_candidate.values()]
    )
    variance_estimates = np.array(
        [
            [
                candidate_fits.variances.get(component_name, np.zeros_like(candidate_fits.loglik))
                for candidate_fits in fits_by_candidate.values()
            ]
            for component_name in component_names
        ]
    )
    return Outcomes(criterion_choice.chosen, criterion_choice.failed, converged, variance_estimates)


def summarise_outcomes(
    outcomes: Outcomes, fitter: Fitter, truth: Scenario, stored_count: int
) -> Tally:
    """Sum the outcomes of converged fits, and store the first ``stored_count`` estimates."""
    chosen_candidate_indices, is_fit_failed, is_converged, estimates = outcomes
    component_names, stored_count = fitter.reported_components, max(stored_count, 0)
    estimation_errors = np.where(
        is_converged, estimates - _get_true_values(truth, component_names)[:, None, None], 0.0
    )
    squared_errors = estimation_errors * estimation_errors
    summed_statistics = np.broadcast_arrays(
        is_converged,
        is_converged & (estimates == 0),
        estimation_errors,
        squared_errors,
        squared_errors * squared_errors,
    )
    return Tally(
        chosen=np.bincount(chosen_candidate_indices + 1, minlength=len(is_converged) + 1)[1:],
        failed=is_fit_failed.sum(axis=1),
        sums=np.array([summed_statistic.sum(axis=-1) for summed_statistic in summed_statistics]),
        estimates=np.where(is_converged[:, :stored_count], estimates[..., :stored_count], np.nan),
    )


def _get_true_values(truth: Scenario, component_names: Sequence[str]) -> Array:
    """Return the true variances; zero where the scenario defines none."""
    return np.array(
        [
            getattr(truth, component_name, 0.0) if _has_true_value(truth, component_name) else 0.0
            for component_name in component_names
        ]
    )


def _has_true_value(truth: Scenario, component_name: str) -> bool:
    """Return whether ``truth`` defines a true value for the variance ``component_name``.

    A rival defines none, and a population has no τ². Under ``Variances``, a² is 0.
    """
    return isinstance(truth, Variances) or (
        isinstance(truth, Population) and hasattr(truth, component_name)
    )


class Recovery(NamedTuple):
    """How one component was estimated: arrays [scenario, candidate], over the fits that converged.

    Bias and RMSE are NaN under a rival mechanism, which has no true value.
    """

    mean: Array
    bias: Array
    rmse: Array
    on_boundary: Array  #: the proportion of estimates that are exactly zero
    bias_mcse: Array  #: also that of the mean
    rmse_mcse: Array
    on_boundary_mcse: Array
    estimates: Array  #: [scenario, candidate, replicate], for the first 10,000 replicates


@dataclass(frozen=True, repr=False)
class Study(Tabular):
    """The result of ``selection_study``. Arrays are [generating scenario, candidate].

    Attributes:
        scenarios: the rows' labels.
        truths: what generated each row.
        replicates: the number of datasets in each row.
        seed: as ``rng``, it reproduces this study.

    Examples:
        An SDE without τ² inflates σ², which is truly 0.02, to compensate:

        >>> import pkteach as pk
        >>> truth = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
        >>> study = pk.selection_study(pk.Design([1, 2, 4, 8], 50), truth, rng=1)
        >>> study.recovery("sigma2").mean[3, [1, 3]].round(2)
        array([0.04, 0.02])
    """

    scenarios: tuple[str, ...]
    truths: tuple[Scenario, ...]
    fitter: Fitter
    criterion: str
    replicates: int
    seed: int
    tallies: list[Tally]

    @property
    def candidates(self) -> tuple[str, ...]:
        """The columns' names."""
        return self.fitter.candidates

    @property
    def counts(self) -> Array:
        """The number of replicates in which each candidate was chosen."""
        return np.array([scenario_tally.chosen for scenario_tally in self.tallies])

    @property
    def frequencies(self) -> Array:
        """The proportion of all replicates in which each candidate was chosen."""
        return self.counts / self.replicates

    @property
    def mcse(self) -> Array:
        """The Monte Carlo standard errors of the frequencies."""
        return np.asarray(monte_carlo_se(self.frequencies, self.replicates))

    @property
    def failed(self) -> Array:
        """The number of failed fits."""
        return np.array([scenario_tally.failed for scenario_tally in self.tallies])

    @property
    def undecided(self) -> Array:
        """For each scenario, the number of replicates with a failed fit, and so no choice."""
        return self.replicates - self.counts.sum(axis=1)

    @np.errstate(invalid="ignore", divide="ignore")
    def recovery(self, component: str) -> Recovery:
        """Summarise how well each candidate estimates one variance, under each scenario.

        Args:
            component: ``"tau2"``, ``"sigma2"``, ``"r2"``, or another that a candidate estimates,
                such as a population model's ``"a2"``.

        Returns:
            A ``Recovery``: ``mean``, ``bias``, ``rmse`` and ``on_boundary``, each an array
            [scenario, candidate], with their Monte Carlo standard errors.

        Raises:
            InputError: if no candidate has that component.
        """
        component_names = self.fitter.reported_components
        component_index = component_names.index(
            validate_choice("component", component, component_names)
        )
        converged_count, *statistic_sums = np.array(
            [tally.sums[:, component_index] for tally in self.tallies]
        ).swapaxes(0, 1)
        zero_proportion, mean_error, mean_square, fourth_moment = (
            statistic_sum / converged_count for statistic_sum in statistic_sums
        )
        true_values = np.array(
            [_get_true_values(truth, [component_names[component_index]]) for truth in self.truths]
        )
        nan_if_no_true_value = np.where(
            [[_has_true_value(truth, component_names[component_index])] for truth in self.truths],
            1.0,
            np.nan,
        )
        square_mcse = np.sqrt(np.maximum(fourth_moment - mean_square**2, 0) / (converged_count - 1))
        return Recovery(
            mean=true_values + mean_error,
            bias=mean_error * nan_if_no_true_value,
            rmse=np.sqrt(mean_square) * nan_if_no_true_value,
            on_boundary=zero_proportion,
            bias_mcse=np.sqrt(np.maximum(mean_square - mean_error**2, 0) / (converged_count - 1)),
            rmse_mcse=np.where(mean_square > 0, square_mcse / (2 * np.sqrt(mean_square)), 0.0)
            * nan_if_no_true_value,
            on_boundary_mcse=np.sqrt(zero_proportion * (1 - zero_proportion) / converged_count),
            estimates=np.array([tally.estimates[component_index] for tally in self.tallies]),
        )

    def recovery_table(self, candidate: str = "me_sde") -> Table:
        """Tabulate how well one candidate estimates each of its variances, under each scenario.

        Args:
            candidate: its name.

        Returns:
            A table of the means, biases, RMSEs and proportions at zero.
        """
        candidate_index = self.candidates.index(
            validate_choice("candidate", candidate, self.candidates)
        )
        rows = []
        for component_name in self.fitter.get_estimated_components(
            self.candidates[candidate_index]
        ):
            recovery = self.recovery(component_name)
            for scenario_index, (label, truth) in enumerate(
                zip(self.scenarios, self.truths, strict=True)
            ):
                scalar_recovery: Any = Recovery(
                    *(
                        recovery_field[scenario_index, candidate_index]
                        for recovery_field in recovery
                    )
                )
                rows.append(
                    [
                        f"{SYMBOLS[component_name]} under {LABELS.get(label, label)}",
                        getattr(truth, component_name, 0.0)
                        if _has_true_value(truth, component_name)
                        else "–",
                        format_estimate(scalar_recovery.mean, scalar_recovery.bias_mcse),
                        format_estimate(scalar_recovery.bias, scalar_recovery.bias_mcse),
                        format_estimate(scalar_recovery.rmse, scalar_recovery.rmse_mcse),
                        format_share(
                            scalar_recovery.on_boundary,
                            self.tallies[scenario_index].sums[0, 0, candidate_index],
                        ),
                    ]
                )
        header = ["estimate", "true", "mean", "bias", "RMSE", "share at 0"]
        return Table(
            f"Estimates by the {LABELS[self.candidates[candidate_index]]}",
            header,
            rows,
            self._build_notes(),
        )

    def table(self) -> Table:
        """Tabulate the selection frequencies. Of six or more, unchosen candidates go in a note."""
        frequencies_by_heading = dict(
            zip((LABELS[name] for name in self.candidates), self.frequencies.T, strict=True)
        )
        notes = self._build_notes()
        if len(frequencies_by_heading) > 5 and (
            never_chosen_labels := [
                name
                for name, frequencies in frequencies_by_heading.items()
                if not frequencies.any()
            ]
        ):
            frequencies_by_heading = {
                name: frequencies
                for name, frequencies in frequencies_by_heading.items()
                if name not in never_chosen_labels
            }
            notes.append(f"Never chosen: {', '.join(never_chosen_labels)}.")
        if self.undecided.any():
            frequencies_by_heading["undecided"] = self.undecided / self.replicates
        rows = [
            [
                LABELS.get(scenario_label, scenario_label),
                *(format_share(frequency, self.replicates) for frequency in row_frequencies),
            ]
            for scenario_label, *row_frequencies in zip(
                self.scenarios, *frequencies_by_heading.values(), strict=True
            )
        ]
        title = f"How often each candidate is chosen by {CRITERIA[self.criterion]}"
        return Table(title, ["generated by", *frequencies_by_heading], rows, notes)

    def _build_notes(self) -> list[str]:
        failures_per_candidate = zip(self.candidates, self.failed.sum(axis=0), strict=True)
        failure_counts_text = ", ".join(
            f"{failure_count:,} of {LABELS[candidate_name]}"
            for candidate_name, failure_count in failures_per_candidate
            if failure_count
        )
        return [
            f"{self.fitter.design}; {self.fitter}. {self.replicates:,} replicates a scenario; "
            f"{STANDARD_ERROR_NOTE} "
            + (
                f"Failed fits: {failure_counts_text}; those replicates are undecided."
                if failure_counts_text
                else "No fit failed."
            )
        ]
