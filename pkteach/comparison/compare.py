"""Fit the candidates to one dataset, and rank them."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from pkteach.comparison.result import Comparison
from pkteach.errors import InputError, validate_choice, validate_count
from pkteach.fitting.fitter import (
    Fitter,
    has_common_curve,
    make_fitter,
    validate_method,
    validate_r2,
)
from pkteach.fitting.result import Fit
from pkteach.fitting.single_dataset import fit_candidates
from pkteach.inference import CRITERIA
from pkteach.inference.auto_mean import make_fitter_for_data
from pkteach.inference.choose_mean import choose_mean
from pkteach.inference.curve_selection import MISFIT_LEVEL
from pkteach.inference.process_noise import ProcessNoiseTest, run_process_noise_test
from pkteach.inference.ranking import rank_candidates
from pkteach.model.dataset import Dataset, validate_dataset
from pkteach.model.kinetics import Curve
from pkteach.model.means import choose_flexible_mean, is_auto_mean
from pkteach.model.structural import find_structural_name
from pkteach.model.variances import CANDIDATES, POPULATION_CANDIDATES, validate_candidates


def compare(
    data: Dataset,
    *,
    mean: str | Curve = "auto",
    method: str = "ml",
    r2: float | None = None,
    candidates: Iterable[str] | None = None,
    population: bool | None = None,
    criterion: str = "aic",
    folds: int = 5,
) -> Comparison:
    """Fit the candidates by marginal likelihood, choose one, and test for process noise.

    With no options, six are ranked: the four whose subjects share one curve, and the population
    models ``"pop_ode"`` and ``"pop_sde"``. Given a ``mean``, the four are. Samples below
    quantification are censored in every fit. Where population models are ranked, duplicate assays
    are averaged, and subjects who show no drug are excluded: the result's ``data`` is what remains.

    Args:
        data: log concentrations.
        mean: a structural model that ``pk.Compartmental`` lists, such as ``"linear"`` (IV bolus),
            ``"oral"`` or ``"biexponential"``; ``"saturated"`` (a free value at each time);
            ``"spline"`` (a smooth curve of free shape); or a curve, taken as known. ``"auto"``
            takes the simplest that fits and that the route allows. Differing doses are allowed
            for. The population models take a structural model, and otherwise choose one.
        method: ``"ml"``, or ``"reml"`` for a mean that is linear in its parameters. REML values
            cannot be compared across means, so the population models are then not ranked.
        r2: the variance of the proportional measurement error, if it is known.
        candidates: their names; by default ``"ode"``, ``"sde"``, ``"me_ode"`` and ``"me_sde"``.
            There are also ``"me_slope"``, a random intercept with a correlated random slope, and
            the two population models.
        population: whether to add the population models, where the design can support them. By
            default they are added unless ``mean`` or ``candidates`` is given.
        criterion: ``"aic"``; ``"bic"``, counting subjects; ``"bic_obs"``, counting observations;
            ``"heldout"``, the log score of held-out subjects; or ``"lrt"``, which adds one
            component at a time by 5% tests against the 50:50 mixture, and then lets AIC choose
            between the best of the four and the better population model.
        folds: the number of cross-validation folds of the held-out score.

    Returns:
        A ``Comparison``. It prints a verdict first, unless the data were simulated and no
        population model was asked for.

    Raises:
        InputError: if the design cannot identify a candidate, or REML cannot fit the mean or
            censored samples.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.data.load("theophylline")
        >>> result = pk.compare(data)
        >>> result.best, result.process_noise.pvalue
        ('pop_ode', 1.0)
        >>> list(pk.compare(data, mean="oral").fits)
        ['ode', 'sde', 'me_ode', 'me_sde']
    """
    data, method, r2 = validate_dataset(data), validate_method(method), validate_r2(r2)
    criterion, is_auto = validate_choice("criterion", criterion, CRITERIA), is_auto_mean(mean)
    candidate_names = validate_candidates(CANDIDATES if candidates is None else candidates)
    if population is None:
        population = is_auto and candidates is None
    names_population_model = any(
        candidate_name in POPULATION_CANDIDATES for candidate_name in candidate_names
    )
    folds = validate_count("folds", folds, minimum=2)
    test = run_process_noise_test(data, r2) if population or names_population_model else None
    if population and test and test.fits and method == "ml":
        candidate_names += tuple(
            candidate_name
            for candidate_name in POPULATION_CANDIDATES
            if candidate_name not in candidate_names
        )
    population_mean = (find_structural_name(mean) or test.mean) if test else None
    if names_population_model and test and population_mean is None:
        raise InputError(test.reason)

    def rank_with_mean(common_mean: str | Curve, *notes: str) -> Comparison:
        fitter = make_fitter(
            data.design, common_mean, candidate_names, method, r2, population_mean=population_mean
        )
        fits = _fit_candidates(data, fitter, test)
        ranking = rank_candidates(data, fitter, fits, criterion, folds)
        return Comparison(
            **vars(ranking),
            notes=(*data.notes, *notes),
            mean_was_chosen=is_auto,
            precomputed_test=test,
        )

    if test and set(candidate_names) & set(POPULATION_CANDIDATES):
        data = test.fits["pop_ode"].data if test.fits else data  # the screened samples
        if is_auto:
            return _rank_on_tested_curve(rank_with_mean, test, candidate_names)
    return rank_with_mean(*choose_mean(data, method)) if is_auto else rank_with_mean(mean)


def _rank_on_tested_curve(
    rank_with_mean: Callable[..., Comparison], test: ProcessNoiseTest, names: tuple[str, ...]
) -> Comparison:
    """Give all candidates the test's curve; a free shape only where they cannot share it."""
    mean, design = str(test.mean), test.fits["pop_ode"].data.design
    if set(names) <= set(POPULATION_CANDIDATES):
        return rank_with_mean(mean)
    if test.pvalue is None and (test.misfit_pvalue or 0) < MISFIT_LEVEL:
        cause = "none of the pharmacokinetic curves fits"
    elif not has_common_curve(design, mean):
        cause = "the infusions differ in duration"
    elif (comparison := rank_with_mean(mean)).best:
        return comparison
    else:
        cause = "they could not be fitted on the population's curve"
    flexible_mean = choose_flexible_mean(design)
    note = f"The candidates with one common curve have a free shape ({flexible_mean}): {cause}."
    try:
        return rank_with_mean(flexible_mean, note)
    except InputError:  # too few samples for a free shape
        return rank_with_mean(mean)


def _fit_candidates(
    data: Dataset, fitter: Fitter, process_noise_test: ProcessNoiseTest | None
) -> dict[str, Fit]:
    """Fit each candidate, reusing the test's fits if they are on the same curve."""
    fits_by_candidate: dict[str, Fit] = (
        dict(process_noise_test.fits)
        if process_noise_test and process_noise_test.mean == fitter.population_mean
        else {}
    )
    if missing_candidates := tuple(
        candidate_name
        for candidate_name in fitter.candidates
        if candidate_name not in fits_by_candidate
    ):
        fits_by_candidate |= fit_candidates(data, replace(fitter, candidates=missing_candidates))
    return fits_by_candidate


def fit(
    data: Dataset,
    candidate: str,
    *,
    mean: str | Curve = "auto",
    method: str = "ml",
    r2: float | None = None,
    without: Iterable[str] = (),
) -> Fit:
    """Fit one candidate by marginal likelihood.

    Args:
        data: log concentrations.
        candidate: its name, such as ``"me_sde"`` or ``"pop_ode"``.
        mean: the curve, as in ``compare``. A population model needs a structural model or
            ``"auto"``, which chooses for this candidate's family alone.
        method: ``"ml"`` or ``"reml"``.
        r2: the variance of the proportional measurement error, if it is known.
        without: for a population model, any of ``"a2"`` (the additive error) and
            ``"correlation"`` (of clearance with volume), to hold at zero.

    Returns:
        A ``Fit``; for a population model, a ``PopulationFit``.

    Raises:
        InputError: if the design cannot identify the candidate.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.data.load("theophylline")
        >>> round(pk.fit(data, "me_ode", mean="oral").loglik, 1)
        -27.7
        >>> round(pk.fit(data, "pop_ode", mean="oral", without=["a2", "correlation"]).loglik, 2)
        2.34
    """
    (candidate_fit,) = fit_candidates(
        data, make_fitter_for_data(data, [candidate], mean, method, r2, without)
    ).values()
    return candidate_fit
