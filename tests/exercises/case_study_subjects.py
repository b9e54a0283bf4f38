"""Find the sets of subjects for which no wrong fit gives a right answer in `case_study`.

Nested fits coincide when a variance is estimated as zero, and any two AICs can be close by chance.
``python -m tests.exercises.case_study_subjects`` prints ``SCREENED`` for the set-up cell, in
a few minutes. The notebook stores the result, so that no student's data depend on the fitter.
"""

import itertools
import textwrap

import numpy as np

import pkteach as pk
from pkteach.questions.key import find_setup_cells
from tests.exercises.solving import read_source

SEED_COUNT = 3072
TOLERANCES = {"1a": 0.02, "1b": 0.11, "2c": 0.05, "3a": 0.11, "3b": 0.001}
RIGHT_FITS = {
    "1a": "sde",
    "1b": ("me_ode", "sde"),
    "2c": "me_ode",
    "3a": ("me_ode", "pop_ode"),
    "3b": "pop_ode",
}


def compute_answers_by_fit(data, population):
    """Compute, for each question, the answer that each fit or pair of fits would give."""
    fits, times = pk.compare(data, mean="linear", population=population).fits, np.unique(data.time)
    slope_weights = np.linalg.pinv(np.vander(times, 2))[0]
    slope_variance = (data.y.reshape(-1, 6) @ slope_weights).var(ddof=1)
    aic_differences = {
        (first_candidate, second_candidate): fits[first_candidate].aic - fits[second_candidate].aic
        for first_candidate, second_candidate in itertools.permutations(fits, 2)
    }
    answers_by_question = {
        "1a": {name: np.log(2) / fit.curve.parameters["k"] for name, fit in fits.items()},
        "1b": aic_differences,
        "2c": {
            name: slope_variance
            / (slope_weights @ fits[name].variances.matrix(times) @ slope_weights)
            for name in pk.CANDIDATES
        },
    }
    if population:
        answers_by_question |= {
            "3a": aic_differences,
            "3b": {name: compute_late_error_sd(fits[name]) for name in ("pop_ode", "pop_sde")},
        }
    return answers_by_question


def compute_late_error_sd(fit):
    return np.sqrt(fit.population.r2 + fit.population.a2 / np.exp(2 * fit.curve(120, 1.5)).item())


def measure_wrong_fit_distance(data, population=True):
    """Measure the smallest distance from a wrong fit's answer to the right one, in tolerances."""
    return min(
        abs(value - values[RIGHT_FITS[label]]) / TOLERANCES[label]
        for label, values in compute_answers_by_fit(data, population).items()
        for fit, value in values.items()
        if fit != RIGHT_FITS[label]
    )


def run_setup_cell():
    """Run the notebook's set-up cell, and return its namespace."""
    namespace = {"student_id": ""}
    exec(find_setup_cells(read_source("case_study"))[0].source, namespace)
    return namespace


if __name__ == "__main__":
    # The first call is quick, and rejects most sets.
    passed = [
        measure_wrong_fit_distance(data, population=False) > 2
        and measure_wrong_fit_distance(data) > 2
        for data in map(run_setup_cell()["subjects_for"], range(SEED_COUNT))
    ]
    print(sum(passed), "sets", *textwrap.wrap(np.packbits(passed).tobytes().hex(), 96), sep="\n")
