"""Search for a design: the fewest subjects for a target, or the best schedule for a budget."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import (
    InputError,
    validate_count,
    validate_finite,
    validate_non_negative,
    validate_probability,
)
from pkteach.inference.replicates import resolve_seed
from pkteach.model.design import Design
from pkteach.model.population import Population
from pkteach.model.simulation import Seed
from pkteach.schedules.goals import (
    SELECTION_BY_AIC,
    Goal,
    Rate,
    Truth,
    has_population_sde_candidate,
)
from pkteach.schedules.information import rank_by_information
from pkteach.schedules.plan import PlanningResult, RateEstimator, estimate_rate_if_identifiable
from pkteach.tables import Table

MIN_SUBJECTS = 3
MAX_SLOTS = 12  # 4,096 subsets
FINALIST_COUNT = 4  # the schedules that are simulated after screening by information
SCREENED_REPLICATES, UNSCREENED_REPLICATES = 750, 8000

Ranking = list[tuple[Design, Rate]]


@dataclass(frozen=True, repr=False)
class SampleSize(PlanningResult):
    """The result of ``smallest_n``.

    Attributes:
        target: the rate that was to be reached.
        n_range: where the ends of the rate's 95% band cross the target: the Monte Carlo
            uncertainty of ``n``. The upper one is ``None`` if it lies beyond the search.
        rate: at ``n``, on fresh replicates. By chance it can fall just short of the target.
    """

    target: float
    n_range: tuple[int, int | None]
    rate: Rate

    @property
    def n(self) -> int:
        """The fewest subjects that reached the target."""
        return self.design.n_subjects

    def table(self) -> Table:
        """Tabulate the number of subjects, its range and its rate."""
        min_subject_count, high = self.n_range
        rows = [
            ["subjects", f"{self.n:,}"],
            [
                "Monte Carlo range",
                f"{min_subject_count:,} to {high:,}" if high else f"{min_subject_count:,} or more",
            ],
            [f"rate in {self.rate.replicates:,} fresh replicates", str(self.rate)],
        ]
        note = f"{self.design}; {self._build_note([self.rate])}"
        return Table(self.goal, ["target", f"{self.target:g}"], rows, [note])


def smallest_n(
    times: Sequence[float],
    truth: Truth,
    *,
    target: float = 0.8,
    goal: Goal = SELECTION_BY_AIC,
    most: int = 10_000,
    replicates: int = 4000,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> SampleSize:
    """Find the smallest number of subjects, from 3 to ``most``, whose rate reaches ``target``.

    The search doubles n and then bisects, so it assumes that the rate rises with n. The rate that
    it reports comes from fresh replicates.

    Args:
        times: the sampling times of every subject.
        truth: the ``Variances`` or the ``pk.rivals.Population`` that generates the data.
        target: the rate to reach, between 0 and 1.
        goal: a ``Selection`` or a ``Power``. By default, correct selection by AIC.
        most: the largest number of subjects to try.
        replicates: datasets for each number that is tried.
        rng: a seed or a numpy Generator.
        executor: any ``concurrent.futures`` executor, to run in parallel.
        progress: whether a long run shows a progress bar.

    Returns:
        A ``SampleSize``, with the number ``n``, its Monte Carlo range, and the rate there.

    Raises:
        InputError: if no number of subjects up to ``most`` reaches the target.

    Examples:
        >>> import pkteach as pk
        >>> truth = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
        >>> result = smallest_n([0.5, 1, 2, 4, 8, 12], truth, target=0.9, replicates=1000, rng=1)
        >>> result.n, result.rate
        (14, 0.905 ± 0.009)
    """
    target, most = (
        validate_probability("target", target),
        validate_count("most", most, minimum=MIN_SUBJECTS),
    )
    rate_estimator, seed = RateEstimator(goal, truth, executor, progress), resolve_seed(rng)

    @cache
    def estimate_rate_for(n: int) -> Rate:
        try:
            return rate_estimator.estimate_rate(Design(times, n), replicates, seed)
        except InputError:
            if n == most:  # the error is not caused by too few subjects
                raise
            return Rate(
                0.0, validate_count("replicates", replicates)
            )  # too few to fit the candidates

    n = _find_min_n(lambda n: estimate_rate_for(n).value >= target, most)
    if n is None:
        raise InputError(
            f"no n that was tried reaches {target:g}: the rate at {most:,} is "
            f"{estimate_rate_for(most)}. Try other times. If the truth lacks a component, more "
            "subjects cannot stop AIC or a test from sometimes adding it: lower the target, or "
            "use BIC"
        )
    optimistic_subject_count = _find_min_n(lambda n: estimate_rate_for(n).band[1] >= target, n) or n
    pessimistic_subject_count = _find_min_n(lambda n: estimate_rate_for(n).band[0] >= target, most)
    design = Design(times, n)
    validation_rate = rate_estimator.estimate_rate(design, replicates, seed + 1)
    return SampleSize(
        goal.label,
        design,
        truth,
        seed,
        target,
        (optimistic_subject_count, pessimistic_subject_count and max(pessimistic_subject_count, n)),
        validation_rate,
    )


def _find_min_n(reaches_target: Callable[[int], bool], max_subjects: int) -> int | None:
    """Find the smallest n up to ``max_subjects`` for which the monotone predicate is true."""
    insufficient_count, sufficient_count = MIN_SUBJECTS - 1, MIN_SUBJECTS
    while not reaches_target(sufficient_count):
        if sufficient_count == max_subjects:
            return None
        insufficient_count, sufficient_count = (
            sufficient_count,
            min(2 * sufficient_count, max_subjects),
        )
    while sufficient_count - insufficient_count > 1:
        trial_subject_count = (insufficient_count + sufficient_count) // 2
        insufficient_count, sufficient_count = (
            (insufficient_count, trial_subject_count)
            if reaches_target(trial_subject_count)
            else (trial_subject_count, sufficient_count)
        )
    return sufficient_count


@dataclass(frozen=True, repr=False)
class BestSchedule(PlanningResult):
    """The result of ``best_schedule``; ``design`` is the winner.

    Attributes:
        rate: the winner's, on replicates that played no part in the search.
        ranking: the last round's designs with their rates, best first.
        tried: the number of schedules that could be fitted, and so entered the search.
    """

    rate: Rate
    ranking: list[tuple[Design, Rate]]
    tried: int

    def table(self) -> Table:
        """Tabulate up to five of the best schedules."""
        rows = [
            [", ".join(f"{t:g}" for t in design.times), design.n_subjects, rate]
            for design, rate in self.ranking[:5]
        ]
        notes = [
            f"The first is the best of {self.tried:,} schedules. In {self.rate.replicates:,} "
            f"fresh replicates its rate is {self.rate}: quote that one.",
            self._build_note([self.rate, *(rate for _, rate in self.ranking[:5])]),
        ]
        return Table(self.goal, ["times", "subjects", "rate in the search"], rows, notes)


def best_schedule(
    truth: Truth,
    *,
    budget: int,
    window: tuple[float, float],
    slots: int | Sequence[float] = 7,
    fewest: int = 3,
    goal: Goal = SELECTION_BY_AIC,
    replicates: int | None = None,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> BestSchedule:
    """Find the common schedule that meets a goal most often, for a budget of samples.

    Every subset of the slots is tried, with as many subjects as the budget allows. The best
    quarter go on to a second round, and its best quarter to a third, each with four times the
    replicates. A winner's own rate is biased upwards, so the rate reported comes from a fresh run.

    Population fits are far slower. So if the truth is a population and the goal fits
    ``"pop_sde"``, the schedules are ranked by their expected Fisher information for σ², and only
    the first four are simulated, in one round. Those are the schedules best able to detect process
    noise, even if the truth has none.

    Args:
        truth: the ``Variances`` or the ``pk.rivals.Population`` that generates the data.
        budget: the maximum total number of samples.
        window: the earliest and the latest time at which one can be taken.
        slots: the possible times, or how many to lay out in the window, closer together early on.
        fewest: the minimum number of samples from a subject.
        goal: a ``Selection`` or a ``Power``. By default, correct selection by AIC.
        replicates: datasets for each schedule in the last round. By default 8,000, or 750 if the
            schedules are ranked by information.
        rng: a seed or a numpy Generator.
        executor: any ``concurrent.futures`` executor, to run in parallel.
        progress: whether a long run shows a progress bar.

    Returns:
        A ``BestSchedule``, with the winning ``design``, its ``rate`` and the last ``ranking``.

    Raises:
        InputError: if the budget allows no schedule, or the candidates can be fitted on none.

    Examples:
        >>> import pkteach as pk
        >>> truth = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
        >>> best_schedule(truth, budget=60, window=(0.5, 12), slots=5, replicates=800, rng=1).design
        20 subjects at t = 0.5, 1.2, 12
    """
    rate_estimator, seed = RateEstimator(goal, truth, executor, progress), resolve_seed(rng)
    is_screened = isinstance(truth, Population) and has_population_sde_candidate(goal, truth)
    if replicates is None:
        replicates = SCREENED_REPLICATES if is_screened else UNSCREENED_REPLICATES
    replicates = validate_count("replicates", replicates, minimum=16)
    designs = _list_designs_within_budget(
        _resolve_slots(window, slots),
        validate_count("budget", budget),
        validate_count("fewest", fewest),
    )
    if is_screened:
        assert isinstance(truth, Population)
        # If none is identifiable, simulating the longest schedule raises the InputError.
        designs = rank_by_information(designs, truth, goal.options) or designs[-1:]
        ranking = _rank_by_rate(rate_estimator, designs[:FINALIST_COUNT], replicates, seed)
        schedule_count = len(designs)
    else:
        ranking, schedule_count = run_elimination_rounds(rate_estimator, designs, replicates, seed)
    winner = ranking[0][0]
    validation_rate = rate_estimator.estimate_rate(winner, replicates, seed + 3)
    return BestSchedule(goal.label, winner, truth, seed, validation_rate, ranking, schedule_count)


def run_elimination_rounds(
    estimator: RateEstimator, designs: list[Design], replicates: int, seed: int
) -> tuple[Ranking, int]:
    """Simulate three rounds; return the last ranking and the number of identifiable designs."""
    ranking = _rank_by_rate(estimator, designs, replicates // 16, seed)
    schedule_count = len(ranking)
    for stage, divisor in enumerate((4, 1), start=1):
        designs = [design for design, _ in ranking[: max(len(ranking) // 4, 5)]]
        ranking = _rank_by_rate(estimator, designs, replicates // divisor, seed + stage)
    return ranking, schedule_count


def _rank_by_rate(
    estimator: RateEstimator, designs: list[Design], replicates: int, seed: int
) -> Ranking:
    """Sort the identifiable designs by their simulated rate, the highest first."""
    settings = [(design, estimator.truth) for design in designs]
    rates = estimator.estimate_rates(settings, replicates, seed, estimate_rate_if_identifiable)
    ranking = [(design, rate) for design, rate in zip(designs, rates, strict=True) if rate]
    if not ranking:
        estimator.estimate_rate(designs[-1], 1, seed)  # raises the last design's InputError
    return sorted(ranking, key=lambda entry: -entry[1].value)


def _resolve_slots(window: tuple[float, float], slots: int | Sequence[float]) -> Array:
    bounds = validate_non_negative("window", window)
    if bounds.shape != (2,) or bounds[0] >= bounds[1]:
        raise InputError(f"window must be an earlier and a later time, but got {window!r}")
    if np.iterable(slots):
        slot_times = np.sort(validate_finite("slots", slots).ravel())
        validate_count("the number of slots", slot_times.size, minimum=2, maximum=MAX_SLOTS)
        if slot_times[0] < bounds[0] or slot_times[-1] > bounds[1]:
            raise InputError(
                f"every slot must lie in the window, {bounds[0]:g} to {bounds[1]:g}, but slots "
                f"range from {slot_times[0]:g} to {slot_times[-1]:g}"
            )
        return slot_times
    window_fractions = (
        np.linspace(0, 1, validate_count("slots", slots, minimum=2, maximum=MAX_SLOTS))[1:-1] ** 2
    )
    decimals = 2 - int(np.log10(np.ptp(bounds)) // 1)  # round to times suitable for a protocol
    return np.r_[
        bounds[0],
        np.clip(np.round(bounds[0] + np.ptp(bounds) * window_fractions, decimals), *bounds),
        bounds[1],
    ]


def _list_designs_within_budget(
    slot_times: Array, total_sample_budget: int, min_samples: int
) -> list[Design]:
    schedule_lengths = range(
        min_samples, min(slot_times.size, total_sample_budget // MIN_SUBJECTS) + 1
    )
    if not schedule_lengths:
        raise InputError(
            f"{min_samples} samples each from {MIN_SUBJECTS} subjects need {min_samples} slots "
            f"and a budget of {min_samples * MIN_SUBJECTS}, but got {slot_times.size} slots and "
            f"budget={total_sample_budget}"
        )
    schedules = dict.fromkeys(
        times
        for schedule_length in schedule_lengths
        for times in combinations(slot_times, schedule_length)
    )
    return [Design(times, total_sample_budget // len(times)) for times in schedules]
