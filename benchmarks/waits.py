"""The latency of the remaining operations: other fits, the procedures and the commands."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import pkteach as pk
from benchmarks.cases import TRUTH, make_irregular_design, measure_cpu_seconds
from pkteach.diagnostics import diagnose
from pkteach.schedules import best_schedule, smallest_n

# Not the designs that the engine's benchmarks use.
BALANCED_DESIGN = pk.Design([0.25, 0.75, 1.5, 3, 5, 7, 10, 14], n_subjects=36)
FIT_OPTIONS: dict[str, dict[str, Any]] = {
    "linear mean": {},
    "REML": {"method": "reml"},
    "r² known": {"r2": 0.04},
    "held-out score": {"criterion": "heldout"},
    "with the random slope": {"candidates": [*pk.CANDIDATES, "me_slope"]},
    "oral mean": {"mean": "oral"},
    "biexponential mean": {"mean": "biexponential"},
}
CURVES: dict[str, Any] = {"oral": pk.Oral(), "biexponential": pk.Biexponential()}


def time_fits() -> pk.Table:
    """Time comparisons and a selection study under each entry of ``FIT_OPTIONS``."""
    rows = []
    for label, option_overrides in FIT_OPTIONS.items():
        fit_options = {"mean": "linear", **option_overrides}
        curve = CURVES.get(fit_options["mean"], pk.Bolus())
        designs = (
            BALANCED_DESIGN,
            make_irregular_design(30, 4, 9),
            make_irregular_design(2000, 4, 9),
        )
        datasets = [pk.simulate(design, TRUTH, curve=curve, rng=7) for design in designs]
        comparison_ms = [
            1e3 * measure_cpu_seconds(partial(pk.compare, dataset, **fit_options), 0.2)
            for dataset in datasets
        ]
        run_study = partial(
            pk.selection_study,
            BALANCED_DESIGN,
            TRUTH,
            curve=curve,
            rng=7,
            progress=False,
            **fit_options,
        )
        rows.append(
            [
                label,
                *(
                    f"{milliseconds:,.0f}"
                    for milliseconds in [*comparison_ms, 1e3 * measure_cpu_seconds(run_study, 0)]
                ),
            ]
        )
    header = ["", "compare, 36 × 8", "30 irregular", "2,000 irregular", "study, 4 × 1,000"]
    return pk.Table("CPU milliseconds", header, rows)


def time_procedures() -> list[list[object]]:
    """Return a row with the CPU seconds of each interval, diagnostic and design procedure."""
    data = pk.simulate(make_irregular_design(30, 4, 9), TRUTH, rng=7)
    small_variances = pk.Variances(tau2=0.03, sigma2=0.004, r2=0.05)
    workloads = {
        "profile interval, 30 irregular": lambda: pk.profile_interval(
            data, "sigma2", mean="linear"
        ),
        "diagnose, 30 irregular": lambda: diagnose(
            data, pk.fit(data, "me_sde", mean="linear"), rng=1
        ),
        "smallest_n": lambda: smallest_n(list(BALANCED_DESIGN.times), small_variances, rng=1),
        "best_schedule, 150 samples": lambda: best_schedule(
            small_variances, budget=150, window=(1, 24), rng=1
        ),
    }
    return [
        [label, f"{measure_cpu_seconds(workload, 0):.2f}"] for label, workload in workloads.items()
    ]


def time_command(working_directory: Path, *arguments: str) -> str:
    """Run ``pkteach`` with ``arguments``, and return the elapsed seconds as text."""
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "pkteach", *arguments]
    subprocess.run(command, cwd=working_directory, check=True, capture_output=True)
    return f"{time.perf_counter() - start_time:.1f}"


def time_compare_commands(working_directory: Path) -> list[list[object]]:
    """Return rows of elapsed seconds for ``pkteach compare``, by file size and report option."""
    rows: list[list[object]] = []
    for subject_count in (30, 2000, 160_000):
        data = pk.simulate(
            make_irregular_design(subject_count, 4, 9), TRUTH, curve=pk.Oral(), rng=7
        )
        csv_columns = {
            "id": data.subject,
            "time": data.time.round(3),
            "conc": np.exp(data.y).round(4),
        }
        pd.DataFrame(csv_columns).to_csv(working_directory / "study.csv", index=False)
        for extra_arguments in ([], ["--report", "study.html"]):
            command_label = " ".join(["pkteach compare", *extra_arguments[:1]])
            label = f"{command_label}, {data.n_observations:,} rows, oral"
            rows.append(
                [label, time_command(working_directory, "compare", "study.csv", *extra_arguments)]
            )
    return rows


def main() -> None:
    """Print the three tables of timings."""
    print(time_fits(), end="\n\n")
    print(pk.Table("Procedures", ["work", "CPU seconds"], time_procedures()), end="\n\n")
    with TemporaryDirectory() as temporary_directory:
        rows = time_compare_commands(Path(temporary_directory))
    print(pk.Table("Commands", ["work", "elapsed seconds"], rows))


if __name__ == "__main__":
    main()
