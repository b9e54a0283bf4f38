"""The inputs that the benchmarks share, and their CPU timer."""

import time
from collections.abc import Callable

import numpy as np

import pkteach as pk

TRUTH = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
BALANCED_DESIGN = pk.Design([0.5, 1, 2, 4, 8, 12], n_subjects=50)


def make_irregular_design(
    subject_count: int, min_samples: int, max_samples: int | None = None
) -> pk.Design:
    """Create a design in which each subject's times are drawn uniformly from 0.25 to 12 h."""
    rng = np.random.default_rng(subject_count)
    sample_counts = rng.integers(min_samples, (max_samples or min_samples) + 1, subject_count)
    return pk.Design([rng.uniform(0.25, 12, sample_count) for sample_count in sample_counts])


def measure_cpu_seconds(function: Callable[[], object], min_total_seconds: float = 1.0) -> float:
    """Return the median CPU time of 3 or more calls that total at least ``min_total_seconds``."""
    cpu_seconds_per_call: list[float] = []
    while len(cpu_seconds_per_call) < 3 or sum(cpu_seconds_per_call) < min_total_seconds:
        start_time = time.process_time()
        function()
        cpu_seconds_per_call.append(time.process_time() - start_time)
    return float(np.median(cpu_seconds_per_call))
