"""Simulate and fit many replicates in seeded chunks: in bounded memory, serially or on workers."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import InputError, check_not_class, validate_count
from pkteach.fitting.batch import fit_batch
from pkteach.fitting.fits import Fits
from pkteach.fitting.fitter import Fitter
from pkteach.fitting.gaussian_estimator import GaussianEstimator
from pkteach.fitting.sufficient import SufficientStatistics, can_draw_summaries, draw_summaries
from pkteach.model.dataset import Datasets
from pkteach.model.kinetics import Curve
from pkteach.model.simulation import Scenario, Seed, draw, get_log_limit, make_generator
from pkteach.model.variances import DEFAULT_COMPONENTS, Variances
from pkteach.progress import iter_with_progress

MAX_REPLICATES = 100_000_000
MAX_CHUNK_ELEMENTS = 1_000_000  # approximate limit on the array elements of a chunk's data
# The limit for population and censored fits, which need far more memory for each sample.
MAX_CHUNK_SAMPLES = 60_000
MAX_POPULATION_SAMPLES = 2_000_000  # in one simulated dataset
PICKLING_ADVICE = (
    "Define your curve, mean or rival at the top level of a .py file and import it, or leave out "
    "executor="
)


@dataclass(frozen=True)
class Chunk:
    """Consecutive replicates of one scenario, with an independent random stream."""

    fitter: Fitter
    truth: Scenario
    curve: Curve
    by_subject: bool
    log_limits: Array | float | None
    start: int
    size: int
    capacity: int  #: the maximum number of replicates in a batch that includes this chunk
    seed: np.random.SeedSequence

    def simulate(self) -> Array:
        """Simulate uncensored log concentrations, as [dataset, sample]."""
        rng = np.random.default_rng(self.seed)
        return draw(self.fitter.design, self.truth, self.size, curve=self.curve, rng=rng).y

    def draw_statistics(self) -> SufficientStatistics:
        """Draw the replicates' sufficient statistics directly, without simulating subjects."""
        assert isinstance(self.truth, Variances)
        fitter, rng = self.fitter, np.random.default_rng(self.seed)
        return draw_summaries(fitter.design, fitter.mean, self.truth, self.curve, self.size, rng)


def fit_chunks(*chunks: Chunk) -> tuple[dict[str, Fits], Datasets | None]:
    """Simulate the chunks and fit them as one batch; return the datasets if drawn by subject."""
    fitter = chunks[0].fitter
    if not chunks[0].by_subject:
        return GaussianEstimator(fitter).fit_statistics(
            SufficientStatistics.concatenate([chunk.draw_statistics() for chunk in chunks])
        ), None
    y = np.concatenate([chunk.simulate() for chunk in chunks])
    dataset_batch = Datasets.from_true_values(y, chunks[0].log_limits)
    return fit_batch(fitter, dataset_batch), dataset_batch


def group_into_batches(chunks: Iterable[Chunk]) -> list[list[Chunk]]:
    """Group consecutive small chunks of one fitter, since each batch has a fixed cost."""
    chunk_groups: list[list[Chunk]] = []
    for chunk in chunks:
        if chunk_groups and _can_join_batch(chunk, chunk_groups[-1]):
            chunk_groups[-1].append(chunk)
        else:
            chunk_groups.append([chunk])
    return chunk_groups


def _can_join_batch(chunk: Chunk, chunk_group: list[Chunk]) -> bool:
    is_compatible = (
        chunk.by_subject == chunk_group[0].by_subject
        and chunk.log_limits == chunk_group[0].log_limits
    )
    return (
        bool(is_compatible)
        and sum(grouped_chunk.size for grouped_chunk in chunk_group) + chunk.size <= chunk.capacity
    )


def resolve_seed(rng: Seed) -> int:
    """Return the integer seed that reproduces a run: ``rng`` itself, or one drawn from it."""
    drawn_seed = int(make_generator(rng).integers(2**53))
    return int(rng) if isinstance(rng, int | np.integer) else drawn_seed


def split_into_chunks(
    fitter: Fitter,
    truth: Scenario,
    curve: Curve,
    replicates: int,
    seed: int,
    *,
    random_stream_index: int = 0,
    by_subject: bool = False,
    log_limits: Array | None = None,
) -> list[Chunk]:
    """Split the replicates into chunks that depend on the task and seed, not on the executor."""
    replicates = validate_count("replicates", replicates, maximum=MAX_REPLICATES)
    design, mean = fitter.design, fitter.mean
    if fitter.population_candidates and design.n_observations > MAX_POPULATION_SAMPLES:
        raise InputError(
            f"a study of population models may have at most {MAX_POPULATION_SAMPLES:,} samples in "
            f"each dataset; got {design.n_subjects:,} subjects with {design.n_observations:,}"
        )
    effective_log_limits = get_log_limit(truth) if log_limits is None else log_limits
    # Population and censored likelihoods have no sufficient statistics.
    needs_samples = effective_log_limits is not None or not fitter.has_sufficient_statistics
    by_subject = by_subject or needs_samples or not can_draw_summaries(design, truth)
    element_count = design.n_observations if by_subject else design.counts[0] ** 2
    # Nonlinear means and further components are searched for on far larger grids.
    max_size = 256 if mean.search_grids or fitter.components != DEFAULT_COMPONENTS else 4096
    chunk_size = int(np.clip(MAX_CHUNK_ELEMENTS // (element_count + mean.n_linear**2), 1, max_size))
    if needs_samples:
        chunk_size = min(chunk_size, max(MAX_CHUNK_SAMPLES // design.n_observations, 1), 256)
    return [
        Chunk(
            fitter,
            truth,
            curve,
            by_subject,
            effective_log_limits,
            first_replicate_index,
            min(chunk_size, replicates - first_replicate_index),
            chunk_size,
            np.random.SeedSequence(seed, spawn_key=(random_stream_index, first_replicate_index)),
        )
        for first_replicate_index in range(0, replicates, chunk_size)
    ]


def run_tasks[Task, Result](
    task_function: Callable[[Task], Result],
    tasks: Sequence[Task],
    executor: Executor | None,
    progress: bool,
) -> Iterator[Result]:
    """Yield ``function(task)`` for each task in order, on ``executor`` if one is given."""
    check_executor(executor)
    task_results = (
        map(task_function, tasks)
        if executor is None
        else _map_on_executor(task_function, tasks, executor)
    )
    return iter_with_progress(task_results, len(tasks)) if progress else task_results


def check_executor(executor: object) -> None:
    """Raise ``InputError`` unless ``executor`` is ``None`` or has a ``submit`` method."""
    check_not_class("executor", executor)
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(
            f"executor must be one of concurrent.futures, such as ProcessPoolExecutor(4), but got "
            f"{executor!r}"
        )


def _map_on_executor[Task, Result](
    task_function: Callable[[Task], Result], tasks: Sequence[Task], executor: Executor
) -> Iterator[Result]:
    """Map like ``executor.map``, but with a bounded queue that an interrupt cancels."""
    _check_picklable((task_function, tasks), executor)
    pending_futures: deque[Any] = deque()
    try:
        for task in tasks:
            pending_futures.append(executor.submit(task_function, task))
            if len(pending_futures) > 256:
                yield pending_futures.popleft().result()
        while pending_futures:
            yield pending_futures.popleft().result()
    except BrokenExecutor as error:
        error.add_note(
            f"One cause is a function that was defined in a notebook. {PICKLING_ADVICE}."
        )
        raise
    finally:
        for future in pending_futures:
            future.cancel()


def _check_picklable(job: object, executor: Executor) -> None:
    """Check ``job`` for a process pool only: threads share memory, and Dask can send a lambda."""
    from concurrent.futures import ProcessPoolExecutor  # slow to import, and not in a browser

    if isinstance(executor, ProcessPoolExecutor):
        try:
            pickle.dumps(job)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(
                f"a process pool cannot be sent a lambda or a nested function ({error}). "
                f"{PICKLING_ADVICE}"
            ) from None
