"""Shared planning code: estimating a goal's rate at many settings, and the base result."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

from pkteach.errors import InputError
from pkteach.inference.replicates import check_executor, run_tasks
from pkteach.model.design import Design
from pkteach.schedules.goals import Goal, Rate, Truth
from pkteach.tables import STANDARD_ERROR_NOTE, Tabular

Setting = tuple[Design, Truth]


@dataclass(frozen=True, repr=False)
class PlanningResult(Tabular):
    """The fields common to every planning result.

    Attributes:
        goal: the goal's label.
        design: the design that was given, or the one that was found.
        truth: what generated the data.
        seed: as ``rng``, it reproduces the result.
    """

    goal: str
    design: Design
    truth: Truth
    seed: int

    def _build_note(self, rates: Iterable[Rate]) -> str:
        failed_replicate_count = sum(rate.failed for rate in rates)
        return f"{self.truth}. {STANDARD_ERROR_NOTE} " + (
            f"{failed_replicate_count:,} replicates had a failed fit, and count as misses."
            if failed_replicate_count
            else "No fit failed."
        )


def _estimate_rate_at(goal: Goal, run_options: dict[str, Any], design_and_truth: Setting) -> Rate:
    return goal.rate(*design_and_truth, **run_options)


def estimate_rate_if_identifiable(
    goal: Goal, run_options: dict[str, Any], design_and_truth: Setting
) -> Rate | None:
    """Estimate the rate; ``None`` if the design cannot identify the mean or the candidates."""
    try:
        return _estimate_rate_at(goal, run_options, design_and_truth)
    except InputError:
        return None


@dataclass(frozen=True)
class RateEstimator:
    """Estimates a goal's rate, serially or on an executor.

    The unit of work and of progress is a setting in ``estimate_rates``, and a chunk of replicates
    in ``estimate_rate``.
    """

    goal: Goal
    truth: Truth
    executor: Executor | None
    progress: bool

    def __post_init__(self) -> None:
        check_executor(self.executor)
        if not isinstance(self.goal, Goal):
            raise InputError(f"goal must be Selection(...) or Power(...), but got {self.goal!r}")
        if not isinstance(self.truth, Truth):
            raise InputError(f"truth must be pk.Variances or a Population, but got {self.truth!r}")

    def estimate_rate(self, design: Design, replicates: int, seed: int) -> Rate:
        """Estimate the rate for one design."""
        run_options = {"executor": self.executor, "progress": self.progress}
        return self.goal.rate(design, self.truth, replicates=replicates, rng=seed, **run_options)

    def estimate_rates(
        self,
        design_truth_pairs: list[Setting],
        replicates: int,
        seed: int,
        rate_function: Callable[..., Any] = _estimate_rate_at,
    ) -> list[Any]:
        """Estimate the rate at each setting, all from one seed."""
        estimate_at_setting = partial(
            rate_function, self.goal, {"replicates": replicates, "rng": seed, "progress": False}
        )
        return list(
            run_tasks(estimate_at_setting, design_truth_pairs, self.executor, self.progress)
        )
