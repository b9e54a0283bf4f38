"""The controls that several explorers share, and formatters of their values as Python code."""

from collections.abc import Sequence

import pkteach as pk
from pkteach.explorers.controls import Counter, Slider
from pkteach.model.simulation import Scenario

LABELS = {
    "tau2": "Between subjects, τ²",
    "sigma2": "Process noise, σ² per h",
    "r2": "Measurement error, r²",
}
CRITERIA = {"aic": "AIC", "bic": "BIC", "lrt": "5% tests"}
SAMPLING_TIMES = [0.5, 1, 2, 4, 8, 12]


def make_variance_sliders(tau2: float, sigma2: float, r2: float, min_r2: float) -> list[Slider]:
    """Create sliders for the three variances, with these defaults. A fit needs ``min_r2`` > 0."""
    return [
        Slider("tau2", LABELS["tau2"], tau2, 0.0, 0.5, 0.01),
        Slider("sigma2", LABELS["sigma2"], sigma2, 0.0, 0.1, 0.002),
        Slider("r2", LABELS["r2"], r2, min_r2, 0.3, 0.01),
    ]


def make_subject_count_slider(default_subject_count: int, max_subjects: int) -> Slider:
    """Create a slider that starts at four subjects, which is enough to fit every candidate."""
    return Slider("subjects", "Subjects", default_subject_count, 4, max_subjects, 1)


def make_seed_counter(default_seed: int) -> Counter:
    """Create a button that increments the seed. ``default_seed`` should give a typical sample."""
    return Counter("seed", "New sample", default_seed)


def simulate_first_subjects(
    subject_count: int, max_subjects: int, times: Sequence[float], truth: Scenario, seed: int
) -> pk.Dataset:
    """Simulate ``max_subjects`` subjects, and keep the first ``subject_count``.

    The subjects already plotted are therefore unchanged when the slider adds more.

    Args:
        subject_count: How many to keep.
        max_subjects: How many to simulate: the slider's upper end.
        times: The sampling times, in hours.
        truth: The generating model.
        seed: The seed of the sample.

    Returns:
        A dataset of ``subject_count`` subjects.

    Examples:
        >>> simulate_first_subjects(5, 100, [1, 2], pk.Variances(r2=0.04), seed=1).n_subjects
        5
    """
    data = pk.simulate(pk.Design(times, max_subjects), truth, rng=seed)
    return data.select(data.subject <= subject_count)


def format_simulation_code(
    subject_count: int, max_subjects: int, times: Sequence[float], truth: pk.Variances, seed: int
) -> str:
    """Format the Python code that is equivalent to ``simulate_first_subjects``."""
    return (
        f"design = {format_design_code(times, max_subjects)}\n"
        f"truth = {format_variances_code(truth)}\n"
        f"data = pk.simulate(design, truth, rng={seed})\n"
        f"data = data.select(data.subject <= {subject_count})\n"
    )


def format_design_code(times: Sequence[float], subject_count: int) -> str:
    """Format a design as Python code, at full precision."""
    formatted_times = ", ".join(str(time).removesuffix(".0") for time in times)
    return f"pk.Design(times=[{formatted_times}], n_subjects={subject_count})"


def format_variances_code(truth: pk.Variances) -> str:
    """Format the three variances as Python code, at full precision."""
    return f"pk.Variances(tau2={truth.tau2}, sigma2={truth.sigma2}, r2={truth.r2})"
