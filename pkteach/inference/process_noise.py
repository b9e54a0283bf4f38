"""Test for process noise against a null model with subject-specific clearance and volume."""

from dataclasses import dataclass, replace
from functools import cached_property

from pkteach.errors import InputError
from pkteach.fitting.identifiability import check_population
from pkteach.fitting.population.profile import PopulationProfile
from pkteach.fitting.population.result import PopulationFit
from pkteach.inference import robustness
from pkteach.inference.choose_mean import MAX_SELECTION_SAMPLES
from pkteach.inference.curve_selection import (
    SIGNIFICANCE_LEVEL,
    PopulationPair,
    fit_population_pair,
    has_absorption_phase,
    select_curve,
)
from pkteach.inference.profile_limits import solve_limits
from pkteach.inference.screening import screen_dataset
from pkteach.model.dataset import Dataset
from pkteach.model.inputs import BOLUS
from pkteach.tables import format_pvalue, wrap_paragraph

CLEAR_EVIDENCE_LEVEL = 0.01
# A misspecified curve can inflate σ², so a claim is withheld whenever the shape is in doubt. It can
# also mask σ², but "no evidence" is a weak claim: that gets a caveat, and is withheld only here.
GROSS_MISFIT_LEVEL = 1e-5


@dataclass(frozen=True, repr=False)
class ProcessNoiseTest:
    """The likelihood-ratio test of σ² = 0 in the population model.

    Attributes:
        reason: why it cannot be tested; else ``None``.
        fits: the fits of ``"pop_ode"`` and ``"pop_sde"`` on the best curve, even one that does
            not fit. Empty if the design allows none.
        misfit_pvalue: of that curve's shape, against a free shift at each time and against
            saturable elimination.
        excluded: the outliers or the subject on which the evidence rested, in words; else ``None``.
            ``pvalue``, ``statistic``, ``sigma2`` and ``upper_limit`` are then those without them.
        notes: sentences on duplicate assays, subjects below quantification, gross outliers, and a
            clearance that depends on the dose.

    Examples:
        >>> import pkteach as pk
        >>> design, truth = pk.Design([0.5, 1, 2, 4, 8, 12], 24), pk.rivals.Population(sigma2=0.02)
        >>> test = pk.compare(pk.simulate(design, truth, rng=2)).process_noise
        >>> test.mean, test.pvalue < 0.05
        ('linear', True)
    """

    reason: str | None
    fits: dict[str, PopulationFit]
    misfit_pvalue: float | None = None
    excluded: str | None = None
    notes: tuple[str, ...] = ()
    #: The fits that give the p-value; ``None`` if it cannot be tested.
    tested_pair: PopulationPair | None = None

    @property
    def mean(self) -> str | None:
        """The curve's name, as ``mean=`` takes it."""
        return self.fits["pop_sde"].mean if self.fits else None

    @property
    def pvalue(self) -> float | None:
        """From the 50:50 mixture of zero and χ²₁. ``None`` if it cannot be tested.

        It is under 0.05 exactly when the verdict claims process noise.
        """
        return self.tested_pair.pvalue if self.tested_pair else None

    @property
    def statistic(self) -> float | None:
        """Twice the gain in log-likelihood from σ², if it can be tested."""
        return self.tested_pair.statistic if self.tested_pair else None

    @property
    def sigma2(self) -> float | None:
        """The estimate of σ², if it can be tested."""
        return self.tested_pair.sde.variances.sigma2 if self.tested_pair else None

    @cached_property
    def upper_limit(self) -> float | None:
        """The upper end of σ²'s 95% profile-likelihood interval, if it can be tested."""
        if self.tested_pair is None:
            return None
        profile = PopulationProfile(self.tested_pair.sde.batch, "sigma2", is_approximate=True)
        return float(solve_limits(profile, 0.95)[1][0])

    @property
    def is_claimed(self) -> bool:
        """Whether the verdict claims process noise."""
        return self.tested_pair is not None and self.tested_pair.is_significant

    @cached_property
    def sentence(self) -> str:
        """The outcome in words."""
        if (pair := self.tested_pair) is None:
            return f"Process noise cannot be tested: {self.reason}."
        label = pair.sde.model.describe(pair.sde.data.route)
        estimate = f"σ² = {self.sigma2:.2g}, {format_pvalue(pair.pvalue)}"
        condition = f" without {self.excluded}" if self.excluded else ""
        if pair.is_significant:
            return (
                f"{'Clear' if pair.pvalue < CLEAR_EVIDENCE_LEVEL else 'Some'} evidence of process "
                f"noise ({estimate}){condition}: the population model ({label}) leaves something "
                "out. That may be random fluctuation, correlated assay errors, or structure such "
                "as another compartment."
            )
        sentences = [
            f"No evidence of process noise ({estimate}), once subjects have their own parameters "
            f"({label}). There may be none, or too little for this study to see: the 95% upper "
            f"limit of σ² is {self.upper_limit:.2g}."
        ]
        if self.excluded:
            sentences.append(
                f"These figures leave out {self.excluded}, on which a claim would rest."
            )
        if self.misfit_pvalue is not None and self.misfit_pvalue < SIGNIFICANCE_LEVEL:
            sentences.append(
                f"The curve's shape is imperfect ({format_pvalue(self.misfit_pvalue)}): the "
                f"samples average {robustness.describe_misfit(pair.ode)}."
            )
        return " ".join(sentences)

    def __repr__(self) -> str:
        return wrap_paragraph(" ".join((self.sentence, *self.notes)))


def run_process_noise_test(data: Dataset, r2: float | None = None) -> ProcessNoiseTest:
    """Screen the data, choose a curve under the population model, and test σ² = 0 robustly.

    The curve is chosen with subject-specific parameters in the model, since the average of the
    subjects' curves is not in their family. In a large study it is chosen on a subsample.
    """
    data, notes = screen_dataset(data)
    try:
        check_population(data.design, "linear" if data.design.duration is None else "infusion")
    except InputError as error:
        return ProcessNoiseTest(str(error), {})
    subsample = data.sample_subjects(MAX_SELECTION_SAMPLES)
    if (selected_pair := select_curve(subsample, r2)) is None:
        return ProcessNoiseTest("no population model could be fitted", {})
    pair = selected_pair
    if subsample is not data:
        pair = fit_population_pair(data, selected_pair.ode.mean, r2)
    population_fits = {"pop_ode": pair.ode, "pop_sde": pair.sde}
    test = ProcessNoiseTest(None, population_fits, selected_pair.misfit_pvalue, None, notes, pair)
    if selected_pair.misfit_pvalue < GROSS_MISFIT_LEVEL:
        return _mark_untestable(test, _describe_shape_failure(selected_pair))
    if not pair.converged:
        return _mark_untestable(test, "the population model's fit did not converge")
    return _check_robustness(test, pair, selected_pair)


def _check_robustness(
    test: ProcessNoiseTest, pair: PopulationPair, selected_pair: PopulationPair
) -> ProcessNoiseTest:
    """Add the notes on outliers and the dose, and weaken or withhold a claim that is not robust."""
    if pair.is_significant:
        test = _check_influence(test, pair)
    if not test.excluded and (outlier_note := robustness.describe_gross_outliers(pair)):
        test = replace(test, notes=(*test.notes, outlier_note))
    if (exponent := robustness.find_dose_exponent(pair.sde)) is not None:
        test = replace(
            test, notes=(*test.notes, robustness.describe_dose_effect(pair.sde.data, exponent))
        )
    if test.is_claimed and selected_pair.misfit_pvalue < SIGNIFICANCE_LEVEL:
        return _mark_untestable(test, _describe_shape_failure(selected_pair))
    if test.is_claimed and (exponent or 0) < 0:
        return _mark_untestable(test, "CL falls with dose, and saturable elimination can mimic it")
    return test


def _mark_untestable(test: ProcessNoiseTest, reason: str) -> ProcessNoiseTest:
    return replace(test, reason=reason, tested_pair=None, excluded=None)


def _check_influence(test: ProcessNoiseTest, pair: PopulationPair) -> ProcessNoiseTest:
    """Replace a significant result by the one without outliers or one subject, if it is weaker."""
    try:
        outliers = robustness.exclude_outliers(pair)
        trimmed_pair = outliers.pair if outliers else pair
        subject = trimmed_pair.is_significant and robustness.exclude_decisive_subject(trimmed_pair)
    except InputError:
        return _mark_untestable(
            test, "the study is too small to show that it is not due to one subject"
        )
    if subject:
        descriptions = [exclusion.description for exclusion in (subject, outliers) if exclusion]
        return replace(test, tested_pair=subject.pair, excluded=" and ".join(descriptions))
    levels = CLEAR_EVIDENCE_LEVEL, SIGNIFICANCE_LEVEL
    if outliers and any(pair.pvalue < level <= trimmed_pair.pvalue for level in levels):
        return replace(test, tested_pair=trimmed_pair, excluded=outliers.description)
    return test


def _describe_shape_failure(pair: PopulationPair) -> str:
    fit = pair.ode
    hint = ""
    if fit.data.route == "iv" and fit.model.input is BOLUS and has_absorption_phase(fit.data):
        hint = ". They rise after an intravenous dose: if it was infused, give its duration"
    return (
        f"no PK curve fits (the closest: {fit.model.describe(fit.data.route)}; "
        f"{format_pvalue(pair.misfit_pvalue)} for its shape), and misfit can pass for it. "
        f"The samples average {robustness.describe_misfit(fit)}{hint}"
    )
