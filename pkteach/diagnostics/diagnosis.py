"""Six checks of a fit, each calibrated by simulating from that fit and fitting again."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pkteach.array_types import Array
from pkteach.diagnostics.check import SIGNIFICANCE_LEVEL, Check, compute_joint_pvalue
from pkteach.diagnostics.groups import MAX_TIME_BINS, Bins, SamplePairs
from pkteach.diagnostics.standardise import (
    Residuals,
    build_linear_model,
    check_converged_fit,
    standardise_residuals,
)
from pkteach.errors import InputError, validate_count
from pkteach.fitting.batch import select_estimator
from pkteach.fitting.forecast import LinearModel
from pkteach.fitting.result import Fit
from pkteach.inference.replicates import (
    Chunk,
    fit_chunks,
    resolve_seed,
    run_tasks,
    split_into_chunks,
)
from pkteach.inference.screening import screen_dataset
from pkteach.model.dataset import Dataset
from pkteach.model.design import Design
from pkteach.model.simulation import Seed
from pkteach.model.variances import COVARIANCES, LABELS, SYMBOLS
from pkteach.tables import Table, Tabular

MIN_REPLICATES = 19  # the minimum that can give a p-value of 0.05
MIN_INFORMATIVE_SUBJECTS, MIN_INFORMATIVE_SAMPLES = 8, 50

CHECK_LABELS = {
    "mean": "Mean over time",
    "serial": "Serial correlation",
    "levels": "Spread of levels",
    "trends": "Spread of trends",
    "variogram": "Variogram",
    "tails": "Kurtosis",
}
# A positive estimate of the component sets the statistic to about 1, whatever the data.
MATCHING_COMPONENTS = {"levels": "tau2", "trends": "slope2"}


@dataclass(frozen=True, repr=False)
class Diagnosis(Tabular):
    """The result of ``diagnose``.

    Attributes:
        residuals: the data's standardised residuals.
        checks: a ``Check`` by name. ``"mean"``: the mean innovation in each bin of time.
            ``"serial"``: the correlation of successive innovations. ``"levels"``, ``"trends"``:
            the mean squares of those residuals. ``"variogram"``: observed over predicted squared
            changes, in each bin of intervals. ``"tails"``: the innovations' kurtosis.
            Levels are left out if the fit has a positive τ², and trends if it has a random
            slope, since it then matches them; a population model matches both. So are
            checks that lack repeated samples.
        estimates: each variance component's estimates in the simulated datasets.
        failed: simulated datasets whose fit failed. They are left out.
        seed: as ``rng``, it reproduces this diagnosis.
    """

    data: Dataset
    fit: Fit
    residuals: Residuals
    checks: dict[str, Check]
    estimates: dict[str, Array]
    times: Bins
    pairs: SamplePairs
    failed: int
    seed: int

    @property
    def is_informative(self) -> bool:
        """Whether the study has at least 8 subjects and 50 measured samples.

        These are rough thresholds, below which the checks have little power.
        """
        measured_count = np.count_nonzero(~self.data.censored)
        return bool(
            self.data.n_subjects >= MIN_INFORMATIVE_SUBJECTS
            and measured_count >= MIN_INFORMATIVE_SAMPLES
        )

    @property
    def pvalue(self) -> float:
        """One p-value for all the checks, adjusted for multiple testing."""
        return compute_joint_pvalue(self.checks.values())

    def _build_note(self) -> str:
        zero_estimate_texts = [
            f"{SYMBOLS[component_name]} in {np.mean(simulated_estimates == 0):.0%}"
            for component_name, simulated_estimates in self.estimates.items()
            if component_name not in COVARIANCES and not simulated_estimates.all()
        ]
        simulated_count = len(self.checks["mean"].simulated)
        notes = [
            f"✗ p ≤ {SIGNIFICANCE_LEVEL}, against {simulated_count:,} datasets simulated from this "
            "fit and refitted."
        ]
        if self.failed:
            notes.append(f"Another {self.failed:,} could not be fitted.")
        if zero_estimate_texts:
            notes.append(f"Their estimates were exactly zero for {', '.join(zero_estimate_texts)}.")
        if matched_checks := " and ".join(list_matched_checks(self.fit)):
            notes.append(f"The spread of {matched_checks} is matched by the fit, so not checked.")
        if any(check.matched for check in self.checks.values()):
            notes.append("A row marked “matched” could not have failed, so it is no evidence.")
        return " ".join(notes)

    def table(self) -> Table:
        """Tabulate each check, with its band and p-value."""
        check_rows = [
            [CHECK_LABELS[check_name], *_format_check_cells(check)]
            for check_name, check in self.checks.items()
        ]
        return Table(
            f"Checks of the {LABELS[self.fit.candidate]}: {self.fit.fitter}",
            ["check", "p-value", "data", "95% band"],
            [*check_rows, ["All together", _format_flagged_pvalue(self.pvalue), "", ""]],
            [self._build_note()],
        )


def diagnose(
    data: Dataset, fit: Fit, *, replicates: int = 199, rng: Seed = None, progress: bool = True
) -> Diagnosis:
    """Check a fit against the data that it was fitted to.

    Estimation adapts a model to its data, so residuals are smaller than standard normal
    theory predicts. Each statistic is therefore compared with its values in ``replicates`` datasets
    that are simulated from the fit and fitted in the same way. The cost is that many fits.

    Args:
        data: the log concentrations that were fitted.
        fit: one candidate's fit to them.
        replicates: the number of simulated datasets, from 19 to 100,000.
        rng: a seed or a numpy Generator.
        progress: whether a long run shows a progress bar.

    Returns:
        A ``Diagnosis``, with each of its ``checks`` and one ``pvalue`` for them all.

    Raises:
        InputError: if the fit is of other data, or did not converge.

    Examples:
        An ODE cannot describe subjects who differ:

        >>> import pkteach as pk
        >>> data = pk.simulate(pk.Design([1, 2, 4, 8], 30), pk.Variances(tau2=0.09, r2=0.04), rng=1)
        >>> diagnose(data, pk.fit(data, "ode", mean="linear"), rng=1).pvalue
        0.005
    """
    check_converged_fit(data, fit)
    if not _has_same_samples(data, fit.data):  # `compare` may have fitted the screened samples
        data = screen_dataset(data).data
    linear_model, design = build_linear_model(data, fit), data.design
    if not _has_same_samples(data, fit.data):
        raise InputError(
            "fit is of other data than the data argument: refit the model to data first"
        )
    replicates = validate_count("replicates", replicates, minimum=MIN_REPLICATES, maximum=100_000)
    time_bins, sample_pairs, seed = (
        Bins(design.time, MAX_TIME_BINS),
        SamplePairs(design),
        resolve_seed(rng),
    )
    batch_residuals = standardise_residuals(design, linear_model)
    residuals = Residuals(*(values[:, 0] for values in batch_residuals))
    observed_statistics = _compute_statistics(
        batch_residuals, linear_model, design, time_bins, sample_pairs
    )
    fitter = fit.make_replicate_fitter()
    log_limits = data.log_limits
    replicate_chunks = split_into_chunks(
        fitter, fit.truth, fit.curve, replicates, seed, by_subject=True, log_limits=log_limits
    )
    chunk_results = list(
        run_tasks(
            partial(_refit_chunk, times=time_bins, pairs=sample_pairs),
            replicate_chunks,
            None,
            progress,
        )
    )
    simulated_statistics = {
        statistic_name: np.concatenate([values[statistic_name] for values in chunk_results])
        for statistic_name in chunk_results[0]
    }
    fitted_count = len(simulated_statistics["r2"])
    if fitted_count < MIN_REPLICATES:
        raise InputError(
            f"no diagnostics: only {fitted_count} of {replicates} datasets simulated from the "
            f"{LABELS[fit.candidate]} could be fitted, and {MIN_REPLICATES} are needed"
        )
    checks = {
        statistic_name: Check(values[0], simulated_statistics[statistic_name])
        for statistic_name, values in observed_statistics.items()
        if statistic_name not in list_matched_checks(fit)
    }
    simulated_estimates = {
        statistic_name: simulated_statistics[statistic_name] for statistic_name in fit.estimated
    }
    failed_replicate_count = replicates - fitted_count
    return Diagnosis(
        data,
        fit,
        residuals,
        checks,
        simulated_estimates,
        time_bins,
        sample_pairs,
        failed_replicate_count,
        seed,
    )


def _has_same_samples(data: Dataset, other_data: Dataset) -> bool:
    columns_per_dataset = [
        (dataset.design.counts, dataset.time, dataset.y, dataset.dose, dataset.censored)
        for dataset in (data, other_data)
    ]
    return all(
        np.array_equal(first_column, second_column)
        for first_column, second_column in zip(*columns_per_dataset, strict=True)
    )


@np.errstate(all="ignore")  # failed fits give NaNs, and are then dropped
def _refit_chunk(chunk: Chunk, times: Bins, pairs: SamplePairs) -> dict[str, Array]:
    """Fit a chunk's datasets; return their estimates and statistics, with the dataset first."""
    fits_by_candidate, dataset_batch = fit_chunks(chunk)
    assert dataset_batch is not None
    ((candidate, fits),), design = fits_by_candidate.items(), chunk.fitter.design
    linear_model = select_estimator(chunk.fitter, candidate, dataset_batch).linearise(
        fits, dataset_batch
    )
    estimates_and_statistics = fits.variances | _compute_statistics(
        standardise_residuals(design, linear_model), linear_model, design, times, pairs
    )
    return {
        statistic_name: values_per_dataset[fits.converged]
        for statistic_name, values_per_dataset in estimates_and_statistics.items()
    }


def _compute_statistics(
    residuals: Residuals,
    linear_model: LinearModel,
    design: Design,
    time_bins: Bins,
    sample_pairs: SamplePairs,
) -> dict[str, Array]:
    """Compute each check's statistic, as [dataset, point]."""
    standardised_innovations, squared_innovations = residuals.innovations, residuals.innovations**2
    statistics_by_check = {
        "mean": time_bins.compute_means(standardised_innovations),
        "levels": np.mean(residuals.levels**2, axis=0),
    }
    statistics_by_check["tails"] = (
        np.mean(squared_innovations**2, axis=0) / np.mean(squared_innovations, axis=0) ** 2
    )
    follow_up_sample_indices = np.flatnonzero(np.diff(design.subject) == 0) + 1
    if follow_up_sample_indices.size:
        correlation_denominator = np.sqrt(
            squared_innovations[follow_up_sample_indices].sum(axis=0)
            * squared_innovations[follow_up_sample_indices - 1].sum(axis=0)
        )
        statistics_by_check["serial"] = (
            standardised_innovations[follow_up_sample_indices]
            * standardised_innovations[follow_up_sample_indices - 1]
        ).sum(axis=0) / correlation_denominator
        statistics_by_check["variogram"] = sample_pairs.observed(
            residuals.raw
        ) / sample_pairs.predict_variogram(linear_model)
    has_follow_up = (
        design.time[design.first_sample_indices + design.counts - 1]
        > design.time[design.first_sample_indices]
    )
    if has_follow_up.any():
        statistics_by_check["trends"] = np.mean(residuals.trends[has_follow_up] ** 2, axis=0)
    return {
        check_name: np.atleast_2d(statistics_by_check[check_name]).T
        for check_name in CHECK_LABELS
        if check_name in statistics_by_check
    }


def list_matched_checks(fit: Fit) -> list[str]:
    """List the checks that this fit passes by construction."""
    return [
        check_name
        for check_name, component in MATCHING_COMPONENTS.items()
        if fit.is_component_replaced(component) or getattr(fit.variances, component)
    ]


def _format_flagged_pvalue(pvalue: float) -> str:
    return f"✗ {pvalue:.3f}" if pvalue <= SIGNIFICANCE_LEVEL else f"{pvalue:.3f}"


def _format_check_cells(check: Check) -> list[str]:
    """Format the p-value, the data's statistic and its band; for a curve, counts of its bins."""
    if check.matched:
        return ["matched", "", ""]
    pvalue_text = _format_flagged_pvalue(check.pvalue)
    if check.observed.size > 1:
        is_outside_band = (check.observed < check.lower) | (check.observed > check.upper)
        return [pvalue_text, f"{check.observed.size} bins", f"{is_outside_band.sum()} outside"]
    return [
        pvalue_text,
        f"{check.observed[0]:.2f}",
        f"{check.lower[0]:.2f} to {check.upper[0]:.2f}",
    ]
