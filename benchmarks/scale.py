"""How time and memory scale with the problem size, and the start-up time."""

import resource
import subprocess
import sys
from collections.abc import Callable
from functools import partial

import numpy as np

import pkteach as pk
from benchmarks.cases import BALANCED_DESIGN, TRUTH, make_irregular_design, measure_cpu_seconds

assert sys.platform != "win32"  # which has no resource module; this tells mypy too

MILLION_REPLICATES_CODE = (
    "pk.selection_study(BALANCED_DESIGN, TRUTH, replicates=10**6, rng=1, progress=False)"
)
LARGE_FIT_CODE = (
    "pk.compare(pk.simulate(make_irregular_design(100_000, 10), TRUTH, rng=1), mean='linear')"
)


def make_comparison_workload(subject_count: int, sample_count: int) -> Callable[[], object]:
    """Return a function that compares the candidates on one irregular dataset of this size."""
    return partial(
        pk.compare,
        pk.simulate(make_irregular_design(subject_count, sample_count), TRUTH, rng=1),
        mean="linear",
    )


def make_study_workload(replicates: int) -> Callable[[], object]:
    """Return a function that runs a selection study with ``replicates`` replicates."""
    return partial(
        pk.selection_study, BALANCED_DESIGN, TRUTH, replicates=replicates, rng=1, progress=False
    )


def measure_scaling() -> pk.Table:
    """Measure the factor by which CPU time grows for each tenfold increase in size."""
    workload_series_by_label: dict[str, tuple[Callable[[int], Callable[[], object]], list[int]]] = {
        "subjects, 10 irregular samples each": (
            lambda dimension_size: make_comparison_workload(dimension_size, 10),
            [100, 1000, 10_000, 100_000],
        ),
        "samples each, 100 subjects": (
            lambda dimension_size: make_comparison_workload(100, dimension_size),
            [3, 30, 300, 3000],
        ),
        "replicates, 50 × 6": (make_study_workload, [100, 1000, 10_000, 100_000]),
    }
    rows = []
    for label, (make_workload, problem_sizes) in workload_series_by_label.items():
        cpu_seconds_by_size = np.array(
            [measure_cpu_seconds(make_workload(problem_size)) for problem_size in problem_sizes]
        )
        growth_factor_texts = [
            f"{growth_factor:.1f} ×"
            for growth_factor in cpu_seconds_by_size[1:] / cpu_seconds_by_size[:-1]
        ]
        rows.append(
            [
                label,
                f"{problem_sizes[0]:,} to {problem_sizes[-1]:,}",
                *growth_factor_texts,
                cpu_seconds_by_size[-1],
            ]
        )
    header = ["ten times the", "sizes", "first step", "second", "third", "largest (s)"]
    return pk.Table("Growth in CPU time (target: at most 12 × a step)", header, rows)


def measure_peak_memory(code: str) -> list[object]:
    """Run ``code`` in a subprocess, and return its peak memory in MB and its CPU seconds.

    This reads /proc, so needs Linux: a child's ``ru_maxrss`` would start from the parent's.
    """
    setup_code = "import pkteach as pk, time; from benchmarks.cases import *"
    report_code = (
        "print(time.process_time(), open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    cpu_seconds, peak_kilobytes = subprocess.check_output(
        [sys.executable, "-c", f"{setup_code}; {code}; {report_code}"]
    ).split()
    return [f"{int(peak_kilobytes) / 1e3:.0f}", float(cpu_seconds)]


def measure_startup_seconds(*arguments: str) -> float:
    """Return the median CPU seconds of a Python process with these ``arguments``."""
    cpu_seconds_per_run = []
    for _ in range(15):
        cpu_seconds_before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        cpu_seconds_per_run.append(
            sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_seconds_before
        )
    return float(np.median(cpu_seconds_per_run))


def main() -> None:
    """Print the tables of scaling, peak memory and start-up time."""
    print(measure_scaling(), end="\n\n")
    memory_rows = [
        [
            "a million replicates of each scenario",
            *measure_peak_memory(MILLION_REPLICATES_CODE),
            "500",
        ],
        ["one compare, 100,000 × 10 irregular", *measure_peak_memory(LARGE_FIT_CODE), "1,000"],
    ]
    print(pk.Table("Peak memory", ["work", "MB", "CPU (s)", "target MB"], memory_rows), end="\n\n")
    numpy_seconds = measure_startup_seconds("-c", "import numpy")
    import_seconds = measure_startup_seconds("-c", "import pkteach")
    help_seconds = measure_startup_seconds("-m", "pkteach", "--help")
    startup_rows = [
        ["import pkteach", f"{import_seconds / numpy_seconds:.2f} ×", "2 ×"],
        ["pkteach --help", f"{help_seconds / numpy_seconds:.2f} ×", "3 ×"],
    ]
    print(pk.Table("Start-up, against import numpy", ["work", "CPU time", "target"], startup_rows))


if __name__ == "__main__":
    main()
