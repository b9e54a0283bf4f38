"""Likelihood-ratio tests of variance components, calibrated by simulation."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import InputError, validate_choice
from pkteach.fitting.fitter import make_fitter
from pkteach.fitting.result import Fit
from pkteach.fitting.single_dataset import fit_candidates
from pkteach.inference.auto_mean import make_fitter_for_data
from pkteach.inference.chi_square import chi2_tail, compute_mixture_tail
from pkteach.inference.replicates import (
    Chunk,
    fit_chunks,
    resolve_seed,
    run_tasks,
    split_into_chunks,
)
from pkteach.model.dataset import Dataset
from pkteach.model.design import Design
from pkteach.model.kinetics import DEFAULT_CURVE, Curve, apply_curve_duration
from pkteach.model.means import resolve_auto_mean
from pkteach.model.simulation import Scenario, Seed
from pkteach.model.variances import COVARIANCES, LABELS, MODELS, is_nested
from pkteach.tables import Table, Tabular, format_share, monte_carlo_se


@dataclass(frozen=True, repr=False)
class LikelihoodRatioTest(Tabular):
    """The result of ``bootstrap_lrt``.

    Attributes:
        statistic: twice the gain in log-likelihood of the alternative over the null.
        null_distribution: the statistic in each dataset simulated from the fitted null.
        failed: replicates in which a fit failed. They count as exceeding the statistic, which
            makes the test conservative.
        seed: as ``rng``, it reproduces this test.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.simulate(pk.Design([1, 2, 4, 8], 20), pk.Variances(tau2=0.09, r2=0.04), rng=1)
        >>> test = pk.bootstrap_lrt(data, null="ode", alternative="me_ode", mean="linear", rng=1)
        >>> test.df, test.replicates, test.pvalue_mixture < 0.001
        (1, 999, True)
    """

    null: Fit
    alternative: Fit
    statistic: float
    null_distribution: Array
    failed: int
    seed: int

    @property
    def replicates(self) -> int:
        """The number B of simulated datasets."""
        return self.null_distribution.size + self.failed

    @property
    def pvalue(self) -> float:
        """(k + 1)/(B + 1), where k replicates reached the statistic."""
        exceedance_count = int((self.null_distribution >= self.statistic).sum()) + self.failed
        return (exceedance_count + 1) / (self.replicates + 1)

    @property
    def mcse(self) -> float:
        """The Monte Carlo standard error of the p-value."""
        return float(monte_carlo_se(self.pvalue, self.replicates))

    @property
    def df(self) -> int:
        """The number of parameters that the alternative adds."""
        return self.alternative.n_parameters - self.null.n_parameters

    @property
    def pvalue_chi2(self) -> float:
        """The p-value from χ² with ``df`` degrees of freedom, which ignores the boundary."""
        return chi2_tail(self.statistic, self.df)

    @property
    def pvalue_mixture(self) -> float | None:
        """The p-value from the equal mixture of χ² with ``df`` − 1 and ``df`` degrees of freedom.

        ``None`` if two variances are tested at once: their weights depend on the design.
        """
        if len(set(self.alternative.estimated) - {*self.null.estimated, *COVARIANCES}) > 1:
            return None
        return compute_mixture_tail(self.statistic, self.df)

    def table(self) -> Table:
        """Tabulate the p-value under each reference distribution."""
        mixture_pvalue = self.pvalue_mixture
        rows = [
            [
                f"bootstrap, {self.replicates:,} replicates",
                format_share(self.pvalue, self.replicates),
            ],
            [
                "50:50 mixture",
                "does not apply" if mixture_pvalue is None else f"{mixture_pvalue:.3g}",
            ],
            [f"χ² with {self.df} df", f"{self.pvalue_chi2:.3g}"],
        ]
        notes = [f"Likelihood ratio {self.statistic:.2f}; {self.null.fitter}."]
        if self.pvalue * (self.replicates + 1) < 1.5:
            notes.append("No replicate reached it, so this p-value is the least possible.")
        if self.failed:
            notes.append(f"{self.failed:,} replicates failed, and count as reaching it.")
        title = f"{LABELS[self.null.candidate]} against {LABELS[self.alternative.candidate]}"
        return Table(title, ["reference", "p-value"], rows, notes)


def bootstrap_lrt(
    data: Dataset,
    *,
    null: str,
    alternative: str,
    mean: str | Curve = "auto",
    method: str = "ml",
    r2: float | None = None,
    replicates: int = 999,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> LikelihoodRatioTest:
    """Test a candidate against a larger one by the parametric bootstrap.

    Datasets are simulated from the fitted null, on the data's own schedule, doses and limit of
    quantification, and both candidates are fitted to each. If k of the B replicates reach the
    data's likelihood ratio, the p-value is (k + 1)/(B + 1).

    Args:
        data: log concentrations.
        null: the smaller candidate's name.
        alternative: the name of a candidate in which ``null`` is nested.
        mean: the curve, as in ``compare``. ``"auto"`` is chosen once, on the data.
        method: ``"ml"`` or ``"reml"``.
        r2: the measurement-error variance, if it is known.
        replicates: B, the number of simulated datasets.
        rng: a seed. The same seed gives the same result, whatever the executor.
        executor: any ``concurrent.futures`` executor, to run chunks in parallel.
        progress: whether a long run shows a progress bar.

    Returns:
        A ``LikelihoodRatioTest``, with ``statistic``, ``pvalue`` and ``null_distribution``.

    Raises:
        InputError: if the candidates are not nested, or a fit to the data fails.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.simulate(pk.Design([1, 2, 4, 8], 20), pk.Variances(tau2=0.09, r2=0.04), rng=1)
        >>> pk.bootstrap_lrt(data, null="ode", alternative="me_ode", mean="linear", rng=1).pvalue
        0.001
    """
    fitter = make_fitter_for_data(data, validate_nested_pair(null, alternative), mean, method, r2)
    null_fit, alternative_fit = fit_candidates(data, fitter).values()
    return bootstrap_alternatives(null_fit, [alternative_fit], replicates, rng, executor, progress)[
        0
    ]


def bootstrap_alternatives(
    null_fit: Fit,
    alternative_fits: Sequence[Fit],
    replicates: int,
    rng: Seed,
    executor: Executor | None = None,
    progress: bool = True,
) -> list[LikelihoodRatioTest]:
    """Test ``null_fit`` against each alternative, using the same simulated datasets for all."""
    null_and_alternative_fits = (null_fit, *alternative_fits)
    for fit in null_and_alternative_fits:
        if not fit.converged:
            raise InputError(f"no test: the fit of {fit.candidate!r} is {', '.join(fit.flags)}")
    fitter = replace(
        null_fit.fitter, candidates=tuple(fit.candidate for fit in null_and_alternative_fits)
    )
    seed, log_limits = resolve_seed(rng), null_fit.data.log_limits
    replicate_chunks = split_into_chunks(
        fitter, null_fit.truth, null_fit.curve, replicates, seed, log_limits=log_limits
    )
    simulated_ratios = np.hstack(
        list(run_tasks(_compute_chunk_ratios, replicate_chunks, executor, progress))
    )
    return [
        LikelihoodRatioTest(
            null_fit,
            alternative_fit,
            2 * (alternative_fit.loglik - null_fit.loglik),
            ratios_under_null[~is_replicate_failed],
            int(is_replicate_failed.sum()),
            seed,
        )
        for alternative_fit, ratios_under_null, is_replicate_failed in zip(
            alternative_fits, simulated_ratios, np.isnan(simulated_ratios), strict=True
        )
    ]


def likelihood_ratios(
    design: Design,
    truth: Scenario,
    *,
    null: str,
    alternative: str,
    curve: Curve = DEFAULT_CURVE,
    mean: str | Curve = "auto",
    method: str = "ml",
    r2: float | None = None,
    replicates: int = 1000,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Array:
    """Simulate the likelihood ratio 2(log L₁ − log L₀), to estimate a test's size or power.

    Args:
        design: the subjects and their sampling times.
        truth: what generates the data: ``Variances``, or a mechanism from ``pk.rivals``.
        null: the smaller candidate's name.
        alternative: the name of a candidate in which ``null`` is nested.
        curve: the mean that generates the data.
        mean: the mean that is fitted; ``"auto"`` is the family of ``curve``.
        method: ``"ml"`` or ``"reml"``.
        r2: the measurement-error variance, if it is known.
        replicates: the number of simulated datasets.
        rng: a seed. The same seed gives the same result, whatever the executor.
        executor: any ``concurrent.futures`` executor, to run chunks in parallel.
        progress: whether a long run shows a progress bar.

    Returns:
        The statistic of each dataset; NaN if a fit failed.

    Raises:
        InputError: if the candidates are not nested, or the design cannot identify one.

    Examples:
        When the null is true, over half of the ratios are exactly zero:

        >>> import pkteach as pk
        >>> design, truth = pk.Design([1, 2, 4, 8], 20), pk.Variances(r2=0.04)
        >>> ratios = pk.likelihood_ratios(design, truth, null="ode", alternative="me_ode", rng=1)
        >>> print((ratios == 0).mean().round(1))
        0.6
    """
    design = apply_curve_duration(design, curve)
    mean = resolve_auto_mean(mean, curve, design)
    fitter = make_fitter(design, mean, validate_nested_pair(null, alternative), method, r2)
    replicate_chunks = split_into_chunks(fitter, truth, curve, replicates, resolve_seed(rng))
    simulated_ratios: Array = np.hstack(
        list(run_tasks(_compute_chunk_ratios, replicate_chunks, executor, progress))
    )[0]
    return simulated_ratios


def validate_nested_pair(null: str, alternative: str) -> tuple[str, str]:
    """Return both names, or raise ``InputError`` unless ``null`` is nested in ``alternative``."""
    null, alternative = (
        validate_choice("null", null, MODELS),
        validate_choice("alternative", alternative, MODELS),
    )
    if is_nested(alternative, null):
        raise InputError(
            f"alternative={alternative!r} is nested in null={null!r}: null must be the smaller "
            "model"
        )
    if not is_nested(null, alternative):
        raise InputError(
            f"null={null!r} is not nested in alternative={alternative!r}: setting components of "
            "the alternative to zero must give the null. Compare them by AIC or the held-out score"
        )
    return null, alternative


def _compute_chunk_ratios(replicate_chunk: Chunk) -> Array:
    """Compute ratios against the first candidate, [alternative, replicate]; NaN if failed."""
    fits_by_candidate, _ = fit_chunks(replicate_chunk)
    null_loglik, *alternative_logliks = (
        np.where(candidate_fits.converged, candidate_fits.loglik, np.nan)
        for candidate_fits in fits_by_candidate.values()
    )
    return np.asarray(2 * (np.array(alternative_logliks) - null_loglik))
