"""Plausible wrong solutions, each made by one edit to the right one, and other right ones."""

import textwrap

import numpy as np
import pytest

from pkteach.questions.gaussian import matches_gaussian
from pkteach.questions.key import load_keys
from tests.exercises.solving import (
    find_cell,
    grade_answer,
    override_solutions,
    read_source,
    run_solutions,
)

STEPS_CODE = "np.diff(total, prepend=0)"
SHIFTS_CODE = "size=(n, visits.max() + 1))[:, visits]"
WRONG_EDITS = {
    "moments": [
        ("sigma2", "(0.28 - 2 * 0.02) / (3 - 1)", "0.14", "error forgotten"),
        ("sigma2", "(0.28 - 2 * 0.02) / (3 - 1)", "0.13", "error subtracted once"),
        ("spurious", '"d"', '"b"', "option b"),
        ("my_sigma2", "2 * my.r2", "my.r2", "error subtracted once"),
        ("my_sigma2", "(my.t2 - my.t1)", "my.t2", "time since dose"),
        ("my_sigma2", " / (my.t2 - my.t1)", "", "interval ignored"),
        ("my_tau2", " - my.r2", "", "error forgotten"),
        ("my_tau2", " * my.t1", "", "time ignored"),
        ("long_change", " + 2 * my.r2", "", "error forgotten"),
        ("long_change", "my.t1", "my.t2", "wrong interval"),
        ("summarise", ", ddof=1", "", "divided by n"),
        ("summarise", "np.var", "np.std", "standard deviations"),
        ("summarise", "np.var(y[:, 0]", "np.var(y[:, 1]", "second level"),
        ("solve_moments", " / (t2 - t1)", "", "interval ignored"),
        ("solve_moments", "sigma2 * t1", "sigma2", "time ignored"),
        ("solve_moments", "return sigma2,", "return max(sigma2, 0),", "clipped"),
        ("solve_moments", "2 * r2", "2 * 0.04", "unrecognised"),
        ("solve_moments", "(t2 - t1)", "(t2 - t1) * t1 / t1", "error"),
        ("standard_error", "(my.n - 1)", "my.n", "divided by n"),
        ("standard_error", " / (my.t2 - my.t1)", "", "interval ignored"),
    ],
    "simulation": [
        ("median", " / my.volume", "", "volume forgotten"),
        ("mean_to_median", "my.tau2", "my.tau2 + my.r2", "error included"),
        ("correlation", "= shared /", "= my.tau2 /", "process not shared"),
        ("visit_covariance", " * np.eye(len(times))", "", "error shared"),
        (
            "visit_covariance",
            "np.eye(len(times))",
            "np.equal.outer(times, times)",
            "error shared at one time",
        ),
        ("visit_covariance", "np.minimum", "np.maximum", "later time"),
        ("visit_covariance", " + shift", "", "shift forgotten"),
        ("visit_covariance", "(visits, visits)", "(times, times)", "shift by time"),
        ("visit_covariance", " * np.equal.outer(visits, visits)", "", "shift shared by all"),
        ("two_phase_paths", "np.sqrt(steps)", "steps", "variance for SD"),
        ("two_phase_paths", STEPS_CODE, "before * np.diff(times, prepend=0)", "one phase"),
        (
            "two_phase_paths",
            STEPS_CODE,
            "np.where(times < switch, before, after) * np.diff(times, prepend=0)",
            "step not split",
        ),
        ("two_phase_paths", STEPS_CODE, "total", "total for step"),
        ("two_phase_paths", STEPS_CODE, f"1.2 * {STEPS_CODE}", "unrecognised"),
        ("two_phase_paths", "prepend=0", "prepend=total[0]", "starts at first sample"),
        ("two_phase_paths", ".cumsum(axis=1)", "", "steps not summed"),
        ("two_phase_paths", "axis=1", "axis=0", "unrecognised"),
        ("two_phase_paths", "(axis=1)", "(axis=1).T", "wrong shape"),
        ("simulate_visits", "np.sqrt(tau2)", "tau2", "variance for SD"),
        ("simulate_visits", "prepend=0", "prepend=times[0]", "starts at first sample"),
        ("simulate_visits", SHIFTS_CODE, "size=visits.max() + 1)[visits]", "shifts not personal"),
        ("simulate_visits", SHIFTS_CODE, "size=shape)", "shift redrawn"),
        ("simulate_visits", SHIFTS_CODE, "size=(n, 1))", "one shift a subject"),
        ("simulate_visits", "return curve +", "return", "unrecognised"),
    ],
    "selection": [
        ("aic", "2 * 5", "2 * 3", "mean not counted"),
        (
            "bic_margin",
            "np.log(my.subjects)",
            "np.log(6 * my.subjects)",
            "observations for subjects",
        ),
        ("frequencies", "argmin", "argmax", "largest wins"),
        ("frequencies", " / replicates", "", "counts"),
        ("frequencies", "minlength=candidates + 1", "minlength=5", "wrong shape"),
        ("difference_se", "/ 1000 + second", "/ -1000 + second", "variances subtracted"),
        ("difference_se", "/ 1000 + second", "/ 1000) + np.sqrt(second", "errors added"),
        ("difference_se", "np.sqrt", "100 * np.sqrt", "percentage"),
        ("replicates_needed", "1.96", "1", "one standard error"),
        ("replicates_needed", "1.96", "2", "2 for 1.96"),
        ("replicates_needed", "ceil", "floor", "rounded down"),
        ("one_source", "[3, 1]", "[3, :2].sum()", "any wrong choice"),
        ("one_source", "by_aic.frequencies[3, 1] + ", "", "one candidate"),
        ("one_source", "[3, ", "[2, ", "wrong row"),
        ("chance_it_is_true", "[:, winner]", "[winner]", "row for column"),
        ("chance_it_is_true", "prior * ", "", "prior ignored"),
        ("chance_it_is_true", " / ways.sum()", "", "joint probability"),
    ],
    "boundary": [
        ("naive_p", "2 * (", "(", "statistic not doubled"),
        ("mixture_p", "> 0", ">= 0", "zero gives a half"),
        ("critical_value", "2 * my.level", "my.level / 2", "level halved"),
        ("intercept_statistic", "samples), 1)", "samples), 0)", "constraint ignored"),
        ("intercept_statistic", "(r2 / samples)", "r2", "samples ignored"),
        ("intercept_statistic", "np.mean(z.mean(axis=1) ** 2)", "z.mean(1).var()", "means centred"),
        ("share_at_zero", "cdf", "sf", "wrong tail"),
        ("share_at_zero", "my.subjects", "my.subjects - 1", "degree of freedom lost"),
        ("bootstrap_threshold", "(len(simulated) + 1)", "len(simulated)", "B for B + 1"),
        ("bootstrap_threshold", " if rank else np.inf", "", "too few replicates"),
        ("bootstrap_threshold", "[-rank]", "[-rank - 1]", "unrecognised"),
    ],
    "schedules": [
        ("break_even", "2 * my.r2", "my.r2", "one error"),
        ("relative_error", " + 2 * r2", "", "error forgotten"),
        ("relative_error", "(n - 1)", "n", "divided by n"),
        ("power", "isf(alpha,", "isf(alpha / 2,", "two-sided"),
        ("power", "n - 1", "n", "degrees of freedom"),
        ("subjects_needed", "my.short", "my.long", "long interval"),
        ("subjects_needed", "next(", "1 + next(", "too many"),
        ("precision_floor", "(my.subjects - 1)", "my.subjects", "divided by n"),
        ("best_rate", "= max(", "= 1 - max(", "failure rate"),
        ("best_rate", "[0, 3]", "[0, [1, 3]].sum()", "SDE only counted"),
        ("assay_gain", "[0, 3]", "[0, [1, 3]].sum()", "SDE only counted"),
        ("assay_gain", ' - studies["pairs"].frequencies[0, 3]', "", "rate for gain"),
    ],
    "case_study": [
        ("sde_half_life", "np.log(2)", "1", "mean residence time"),
        ("sde_half_life", '"sde"', '"me_ode"', "wrong fit"),
        ("process_gain", ".aic", ".loglik * -1", "log-likelihoods"),
        ("process_gain", '"me_ode"', '"ode"', "wrong fit"),
        ("process_gain", '"sde"', '"me_sde"', "wrong fit"),
        ("change_variances", "2 * covariance", "covariance", "covariance once"),
        ("slope_variance", " - times.mean()", "", "line through the origin"),
        ("slope_variance", " / np.sum(centred**2)", "", "weights not scaled"),
        ("slope_variance", "@ covariance @", "* np.diag(covariance) @", "covariances forgotten"),
        ("slope_excess", '"me_ode"', '"sde"', "wrong fit"),
        ("population_gain", ".aic", ".loglik * -2", "penalty forgotten"),
        ("population_gain", '"me_ode"', '"ode"', "wrong fit"),
        ("late_error", " / concentration**2", "", "additive part not scaled"),
        ("late_error", "np.exp(", "(", "log concentration"),
        ("two_tests", '"c"', '"b"', "option b"),
        ("growth", '"b"', '"c"', "option c"),
    ],
}


@pytest.mark.parametrize(
    ("name", "variable", "original", "replacement", "mistake"),
    [(name, *edit) for name, edits in WRONG_EDITS.items() for edit in edits],
)
def test_wrong_solution_fails_with_expected_mistake(name, variable, original, replacement, mistake):
    solution_source = find_cell(read_source(name), variable).source
    assert original in solution_source
    verdict = grade_answer(
        name, variable, override_solutions(name, solution_source.replace(original, replacement))
    )
    assert (verdict.passed, verdict.mistake) == (False, mistake)
    assert verdict.hint


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # division by zero, when every fit failed
@pytest.mark.parametrize("divisor", ["counts[:-1].sum()", "max(counts[:-1].sum(), 1)"])
@pytest.mark.parametrize("last_entry", ["counts[-1] / divisor", "counts[-1] / replicates", "0"])
def test_division_by_successful_replicates_has_hint(divisor, last_entry):
    code = find_cell(read_source("selection"), "frequencies").source
    code = code.replace("return np.bincount", "counts = np.bincount").replace(
        " / replicates",
        f"\n    divisor = {divisor}\n    return np.append(counts[:-1] / divisor, {last_entry})",
    )
    result = grade_answer("selection", "frequencies", override_solutions("selection", code))
    assert (result.passed, result.mistake) == (False, "successful replicates only")


def test_examples_include_replicate_with_all_fits_failed():
    code = find_cell(read_source("selection"), "frequencies").source
    code = code.replace("scores.argmin(", "np.nanargmin(scores, ")
    assert grade_answer(
        "selection", "frequencies", override_solutions("selection", code)
    ).hint.startswith("Called")


DELEGATING_SOLUTIONS = [
    (
        "boundary",
        "intercept_statistic",
        "def intercept_statistic(z, r2):\n"
        "    subject, time = np.indices(z.shape)\n"
        "    data = pk.Dataset(subject=subject.ravel(), time=time.ravel() + 1, y=z.ravel())\n"
        "    a, b = (pk.fit(data, c, mean=lambda t: 0 * t, r2=r2) for c in ('ode', 'me_ode'))\n"
        "    return 2 * (b.loglik - a.loglik)",
    ),
    (
        "moments",
        "solve_moments",
        "from pkteach import moment_estimates as f\n"
        "def solve_moments(**given): return f(**given).sigma2, f(**given).tau2",
    ),
    (
        "simulation",
        "visit_covariance",
        "def visit_covariance(times, visits, kappa2, **v):\n"
        "    return pk.Variances(**v).matrix(times) + kappa2 * (visits == visits[:, None])",
    ),
]


@pytest.mark.parametrize(("name", "variable", "code"), DELEGATING_SOLUTIONS)
def test_delegating_to_library_fails(name, variable, code):
    assert grade_answer(name, variable, override_solutions(name, code)).mistake == "library"


COVARIANCE_CODE = "visit_covariance(times, visits, tau2, sigma2, kappa2, r2)"
SIMULATORS = {
    "one joint draw": f"return rng.multivariate_normal(curve, {COVARIANCE_CODE}, n)",
    "errors first, and time by time": """
    y = curve + r2**0.5 * rng.standard_normal((len(times), n)).T
    level, before = tau2**0.5 * rng.standard_normal(n), 0
    shifts = {visit: rng.normal(0, kappa2**0.5, n) for visit in visits}
    for j, t in enumerate(times):
        level, before = level + rng.normal(0, (sigma2 * (t - before)) ** 0.5, n), t
        y[:, j] += level + shifts[visits[j]]
    return y""",
    "subject by subject, in lists": f"""
    root = np.linalg.cholesky({COVARIANCE_CODE})
    return [list(curve + root @ rng.normal(size=len(times))) for _ in range(n)]""",
    "its own generator, and changes its arguments": f"""
    rng = np.random.RandomState(5)
    root = np.linalg.cholesky({COVARIANCE_CODE})
    times *= 0
    return curve + rng.randn(n, len(times)) @ root.T""",
}


@pytest.mark.parametrize("method", SIMULATORS)
def test_correct_simulator_variants_pass(method):
    code = "def simulate_visits(curve, times, visits, tau2, sigma2, kappa2, r2, n, rng): "
    code += SIMULATORS[method]
    assert grade_answer(
        "simulation", "simulate_visits", override_solutions("simulation", code)
    ).passed


@pytest.mark.parametrize("seeds", [100, pytest.param(30_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("variable", ["two_phase_paths", "simulate_visits"])
def test_correct_simulator_passes_for_every_seed(variable, seeds):
    # No failure in 30,000 seeds puts the rate below 1 in 10,000, with 95% confidence.
    question = load_keys(read_source("simulation"))[0].keys[variable]
    simulate, rng = run_solutions("simulation")[variable], np.random.default_rng(0)
    for call_arguments in (*question.examples, *question.unseen):
        mean_and_covariance = question.reference(**call_arguments)
        assert all(
            matches_gaussian(simulate(**call_arguments, rng=rng), *mean_and_covariance)
            for _ in range(seeds)
        )


def test_faulty_simulator_draft_reports_three_faults():
    draft = (
        find_cell(read_source("simulation"), "text_9").source.split("```")[1].removeprefix("python")
    )
    code = "def simulate_visits(curve, times, visits, tau2, sigma2, kappa2, r2, n, rng):"
    namespace = override_solutions("simulation", code + textwrap.indent(draft, "    "))
    assert "still wrong: 3" in grade_answer("simulation", "simulate_visits", namespace).hint
