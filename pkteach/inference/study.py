"""Selection studies: simulate under each scenario, fit every candidate, count the choices."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from functools import partial
from itertools import accumulate, chain

import numpy as np

from pkteach.errors import InputError, check_not_class, validate_choice, validate_count
from pkteach.fitting.fitter import make_fitter
from pkteach.inference import CRITERIA
from pkteach.inference.criteria import apply_criterion
from pkteach.inference.replicates import (
    Chunk,
    fit_chunks,
    group_into_batches,
    resolve_seed,
    run_tasks,
    split_into_chunks,
)
from pkteach.inference.study_result import (
    MAX_STORED_REPLICATES,
    Study,
    Tally,
    collect_outcomes,
    summarise_outcomes,
)
from pkteach.model.design import Design
from pkteach.model.kinetics import DEFAULT_CURVE, Curve, apply_curve_duration
from pkteach.model.means import get_curve_family, resolve_auto_mean
from pkteach.model.population import Population
from pkteach.model.simulation import Scenario, Seed
from pkteach.model.structural import find_structural_name
from pkteach.model.variances import CANDIDATES, POPULATION_CANDIDATES, Variances

Scenarios = Iterable[str | Scenario] | Mapping[str, Scenario]


def selection_study(
    design: Design,
    truth: Variances | Population | None = None,
    *,
    curve: Curve = DEFAULT_CURVE,
    scenarios: Scenarios | None = None,
    candidates: Iterable[str] | None = None,
    mean: str | Curve = "auto",
    method: str = "ml",
    r2: float | None = None,
    criterion: str = "aic",
    folds: int = 5,
    replicates: int = 1000,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Study:
    """Estimate how often each candidate is chosen under each generating scenario.

    Args:
        design: the subjects and their sampling times.
        truth: ``Variances``, or a ``pk.rivals.Population``. A scenario given by name sets to zero
            the variances that it lacks.
        curve: the mean that generates the data; for a population, the typical subject's.
        scenarios: candidates' names, ``Variances`` or rival mechanisms; or a dictionary of the
            last two by label. By default the four, or the two population models if ``truth`` is
            a population. A row is labelled by the model that generated it.
        candidates: the names to choose from. By default the four, or all six if any scenario is
            a population.
        mean: as in ``compare``, but ``"auto"`` is the family of ``curve``, or a free shape if it
            has none.
        method: ``"ml"`` or ``"reml"``.
        r2: the measurement-error variance, if it is known.
        criterion: the selection criterion, as in ``compare``.
        folds: the number of cross-validation folds of the held-out score.
        replicates: datasets for each scenario, at most a hundred million.
        rng: a seed. The same seed gives the same result, whatever the executor.
        executor: any ``concurrent.futures`` executor, to run chunks in parallel.
        progress: whether a long run shows a progress bar.

    Returns:
        A ``Study``, whose ``frequencies`` and ``mcse`` are arrays [scenario, candidate].

    Raises:
        InputError: if the design cannot identify a candidate, or a scenario has no noise at all.

    Examples:
        >>> import pkteach as pk
        >>> design = pk.Design([0.5, 1, 2, 4, 8, 12], 50)
        >>> study = pk.selection_study(design, pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04), rng=1)
        >>> study.frequencies.diagonal().round(1)
        array([0.9, 0.9, 0.9, 1. ])
    """
    criterion = validate_choice("criterion", criterion, CRITERIA)
    if scenarios is None:
        scenarios = POPULATION_CANDIDATES if isinstance(truth, Population) else CANDIDATES
    scenario_labels, scenario_truths = _resolve_scenarios(scenarios, truth)
    candidate_names = get_default_candidates(*scenario_truths) if candidates is None else candidates
    design = apply_curve_duration(design, curve)
    mean, curve_family_name = resolve_auto_mean(mean, curve, design), get_curve_family(curve)
    # As in `compare`, a population model uses a compartmental curve even if `mean` is not one.
    population_mean = None if find_structural_name(mean) else curve_family_name
    fitter = make_fitter(design, mean, candidate_names, method, r2, population_mean=population_mean)
    seed, simulates_subjects = resolve_seed(rng), criterion == "heldout"
    replicate_chunks = [
        chunk
        for scenario_index, scenario_truth in enumerate(scenario_truths)
        for chunk in split_into_chunks(
            fitter,
            scenario_truth,
            curve,
            replicates,
            seed,
            random_stream_index=scenario_index,
            by_subject=simulates_subjects,
        )
    ]
    scenario_tallies: list[Tally] = []
    tally_chunk_group = partial(_tally_chunks, criterion=criterion, folds=folds)
    chunk_tallies = chain.from_iterable(
        run_tasks(tally_chunk_group, group_into_batches(replicate_chunks), executor, progress)
    )
    for chunk, chunk_tally in zip(replicate_chunks, chunk_tallies, strict=True):
        scenario_tallies.append(
            scenario_tallies.pop().merge(chunk_tally) if chunk.start else chunk_tally
        )
    return Study(
        scenario_labels,
        scenario_truths,
        fitter,
        criterion,
        validate_count("replicates", replicates),
        seed,
        scenario_tallies,
    )


def get_default_candidates(*truths: Scenario) -> tuple[str, ...]:
    """Return ``CANDIDATES``, plus the population models if any truth is a ``Population``."""
    has_population = any(isinstance(truth, Population) for truth in truths)
    return CANDIDATES + POPULATION_CANDIDATES if has_population else CANDIDATES


def _resolve_scenarios(
    scenarios: Scenarios, truth: Variances | Population | None
) -> tuple[tuple[str, ...], tuple[Scenario, ...]]:
    scenario_entries = scenarios.values() if isinstance(scenarios, Mapping) else scenarios
    scenario_truths = tuple(
        _validate_scenario(scenario_entry, truth)
        for scenario_entry in (
            scenario_entries
            if np.iterable(scenario_entries) and not isinstance(scenario_entries, str)
            else [scenario_entries]
        )
    )
    if not scenario_truths:
        raise InputError(f"scenarios is empty: expected at least one, but got {scenarios!r}")
    return tuple(
        scenarios
        if isinstance(scenarios, Mapping)
        else (scenario_entry.label for scenario_entry in scenario_truths)
    ), scenario_truths


def _validate_scenario(scenario: object, truth: Variances | Population | None) -> Scenario:
    if isinstance(scenario, str):
        if not isinstance(truth, Variances | Population):
            raise InputError(f"the scenario {scenario!r} needs truth=pk.Variances(...)")
        scenario = truth.under(scenario)
    check_not_class("a scenario", scenario)
    if isinstance(scenario, Variances | Population) and not any(
        getattr(scenario, noise_variance_name, 0) for noise_variance_name in ("r2", "sigma2", "a2")
    ):
        raise InputError(
            f"in the scenario {scenario.label!r}, r2 and sigma2 are both zero, so each subject "
            "lies exactly on a curve and no likelihood has a maximum: give r2 a positive value"
        )
    if not hasattr(scenario, "label"):
        raise InputError(f"a scenario is a name, pk.Variances or a rival, but got {scenario!r}")
    return scenario  # type: ignore[return-value]


def _tally_chunks(chunks: list[Chunk], criterion: str, folds: int) -> list[Tally]:
    fitter, (fits_by_candidate, dataset_batch) = chunks[0].fitter, fit_chunks(*chunks)
    batch_outcomes = collect_outcomes(
        fits_by_candidate,
        fitter,
        apply_criterion(fitter, fits_by_candidate, criterion, dataset_batch, folds),
    )
    return [
        summarise_outcomes(
            batch_outcomes.take(slice(chunk_end_index - chunk.size, chunk_end_index)),
            fitter,
            chunk.truth,
            MAX_STORED_REPLICATES - chunk.start,
        )
        for chunk, chunk_end_index in zip(
            chunks, accumulate(chunk.size for chunk in chunks), strict=True
        )
    ]
