"""The population fits against nlme, on 24 subjects with 9 oral samples, and their scaling."""

from functools import partial
from typing import Any

import numpy as np

import pkteach as pk
from benchmarks.cases import measure_cpu_seconds
from benchmarks.peers import fit_in_r
from benchmarks.study_simulator import TIMES
from pkteach.model.inputs import BOLUS
from pkteach.model.structural import STRUCTURAL_MODELS
from pkteach.rivals import Population

DESIGN, CURVE = pk.Design(TIMES, 24), pk.Oral()
DATASET_COUNT, REPLICATES = 40, 500


def simulate_datasets(truth: Population) -> list[pk.Dataset]:
    """Simulate ``DATASET_COUNT`` seeded datasets from ``truth``."""
    return [pk.simulate(DESIGN, truth, curve=CURVE, rng=seed) for seed in range(DATASET_COUNT)]


def time_single_fit(datasets: list[pk.Dataset], candidate: str, mean: str = "oral") -> float:
    """Return the mean CPU seconds for one fit of ``candidate``."""
    return measure_cpu_seconds(
        lambda: [pk.fit(dataset, candidate, mean=mean) for dataset in datasets]
    ) / len(datasets)


def time_fit_in_study(truth: Population, candidate: str) -> float:
    """Return the CPU seconds per dataset in a selection study, including simulation."""
    study_models = {"scenarios": [truth], "candidates": [candidate]}
    study_options: dict[str, Any] = {
        **study_models,
        "curve": CURVE,
        "replicates": REPLICATES,
        "rng": 1,
    }
    return measure_cpu_seconds(partial(pk.selection_study, DESIGN, **study_options)) / REPLICATES


def time_against_nlme(mean: str, subject_count: int, dataset_count: int) -> float:
    """Print the CPU time of ``pop_ode`` and of the printed analysis; return that of an nlme fit."""
    lag = {"lag": 0.1} if "lag" in mean else {}  # before the first sample: nlme cannot censor
    curve = pk.Compartmental(mean, duration=2 if "infusion" in mean else None, **lag)
    design = pk.Design(TIMES, subject_count)
    datasets = [pk.simulate(design, Population(), curve=curve, rng=i) for i in range(dataset_count)]
    nlme_fits = fit_in_r(design, np.array([data.y for data in datasets]), [mean], "population.R")
    logliks = [pk.fit(data, "pop_ode", mean=mean, without="a2").loglik for data in datasets]
    differences = (logliks - nlme_fits.loglik).dropna()
    nlme_seconds = float(nlme_fits.seconds[differences.index].mean())
    fit_seconds = time_single_fit(datasets, "pop_ode", mean)
    analysis_seconds = measure_cpu_seconds(lambda: [repr(pk.compare(data)) for data in datasets])
    print(
        f"{mean}, {subject_count} subjects: nlme fits {len(differences)} of {dataset_count} in "
        f"{1e3 * nlme_seconds:.0f} ms, with log L typically {differences.abs().median():.3f} away; "
        f"pop_ode {1e3 * fit_seconds:.0f} ms, {nlme_seconds / fit_seconds:.1f} x as fast; "
        f"printed analysis {analysis_seconds / dataset_count:.2f} s, "
        f"{analysis_seconds / dataset_count / nlme_seconds:.1f} nlme fits",
        flush=True,
    )
    if (mean, subject_count) == ("oral", 24) and not differences.abs().median() < 0.1:
        raise SystemExit(f"nlme has not fitted the same model: {differences.round(2).tolist()}")
    return nlme_seconds


def main() -> None:
    """Check the log-likelihoods against nlme's, and print the timings."""
    nlme_seconds = time_against_nlme("oral", 24, DATASET_COUNT)
    time_against_nlme("oral", 240, 4)
    for mean, model in STRUCTURAL_MODELS.items():
        if mean != "oral" and model.input is not BOLUS:
            time_against_nlme(mean, 24, 4)
    for truth in (Population(), Population(sigma2=0.003)):
        timing_functions_by_label = {
            "alone": partial(time_single_fit, simulate_datasets(truth)),
            "study": partial(time_fit_in_study, truth),
        }
        for label, time_candidate in timing_functions_by_label.items():
            ode_seconds, sde_seconds = time_candidate("pop_ode"), time_candidate("pop_sde")
            speedup_text = (
                "" if truth.sigma2 else f", {nlme_seconds / ode_seconds:.1f} x as fast as nlme"
            )
            print(
                f"σ² = {truth.sigma2:g}, {label}: pop_ode {1e3 * ode_seconds:.2f} ms"
                f"{speedup_text}; pop_sde costs {sde_seconds / ode_seconds:.2f} x"
            )
    subject_counts = (24, 240, 2400, 24_000)
    scaling_datasets = (
        pk.simulate(pk.Design(TIMES, subject_count), Population(), curve=CURVE, rng=1)
        for subject_count in subject_counts
    )
    seconds = np.array(
        [
            measure_cpu_seconds(partial(pk.fit, dataset, "pop_sde", mean="oral"))
            for dataset in scaling_datasets
        ]
    )
    print(f"Ten times the subjects, from 24 to 24,000: {(seconds[1:] / seconds[:-1]).round(1)} x")


if __name__ == "__main__":
    main()
