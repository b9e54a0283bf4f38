"""Invariants of every bundled assignment."""

import inspect
import itertools
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import pkteach as pk
from pkteach.questions import Choice, Function, Numbers, Numeric, Simulator, check_questions
from pkteach.questions.assignment import WrongAnswerError
from pkteach.questions.judge import judge_answer
from pkteach.questions.judge_function import build_call_arguments
from pkteach.questions.key import load_keys
from pkteach.questions.outline import build_outline
from pkteach.questions.probe import collect_evidence
from pkteach.questions.verdict import Evidence
from tests.exercises import case_study_subjects
from tests.exercises.releasing import build_student_version
from tests.exercises.solving import (
    ASSIGNMENT_NAMES,
    find_cell,
    grade_answer,
    is_check,
    is_test,
    load_answer_key,
    override_solutions,
    read_source,
    run_notebook,
    run_solutions,
)

each_assignment = pytest.mark.parametrize("name", ASSIGNMENT_NAMES)


def list_answer_names(name):
    return [grade_id.removeprefix("test_") for grade_id in load_answer_key(name).probes]


@each_assignment
def test_solutions_pass_every_test(name):
    assert len(list_answer_names(name)) == sum(map(is_test, read_source(name).cells)) >= 6
    verdicts = {
        variable: grade_answer(name, variable, run_solutions(name))
        for variable in list_answer_names(name)
    }
    assert {
        variable: verdict.hint for variable, verdict in verdicts.items() if not verdict.passed
    } == {}


@each_assignment
def test_blank_release_runs_and_scores_zero(name):
    blank_namespace = run_notebook(build_student_version(read_source(name), "self-study"))
    assert {
        grade_answer(name, variable, blank_namespace).mistake
        for variable in list_answer_names(name)
    } == {"no answer"}


@each_assignment
def test_released_checks_distinguish_correct_from_blank(name, capsys):
    released = build_student_version(read_source(name), "self-study")
    solved_namespace, blank_namespace = dict(run_solutions(name)), run_notebook(released)
    solved_namespace["work"] = blank_namespace["work"]
    for cell in filter(is_test, released.cells):
        exec(cell.source, solved_namespace)
        assert " is right" in capsys.readouterr().out
        with pytest.raises(WrongAnswerError, match="no answer"):
            exec(cell.source, blank_namespace)


@each_assignment
def test_release_contains_no_solution_or_key(name):
    released_text = "\n".join(
        cell.source for cell in build_student_version(read_source(name), "pk101").cells
    )
    assert not re.search(r"work\.key|Mistake|Slip|SOLUTION|HIDDEN", released_text)
    for cell in read_source(name).cells:
        if cell.metadata.get("nbgrader", {}).get("solution"):
            solution_region_match = re.search(
                r"BEGIN SOLUTION\n(.*)\n *### END", cell.source, re.DOTALL
            )
            solution_lines = (
                solution_region_match[1] if solution_region_match else cell.source
            ).splitlines()
            assert max(solution_lines, key=len).strip() not in released_text


@each_assignment
def test_assignment_has_every_question_kind(name):
    work, _ = load_keys(read_source(name))
    function_keys = [key for key in work.keys.values() if isinstance(key, Function)]
    assert function_keys
    assert all(
        function_key.examples and function_key.unseen and not function_key.library
        for function_key in function_keys
    )
    assert any(map(callable, work.keys.values()))
    for cell_id in ("plot", "interpretation"):
        metadata = find_cell(read_source(name), cell_id).metadata.nbgrader
        assert metadata.grade
        assert metadata.solution


def get_function_keys(name):
    keys = load_keys(read_source(name))[0].keys
    return {variable: key for variable, key in keys.items() if isinstance(key, Function)}


@each_assignment
def test_call_arguments_follow_signature_order(name):
    # That is how a function whose parameters were renamed receives them.
    for variable, key in get_function_keys(name).items():
        solution_parameter_names = list(inspect.signature(run_solutions(name)[variable]).parameters)
        assert all(
            list(call_arguments) == solution_parameter_names
            for call_arguments in build_call_arguments(key)
        ), variable


@each_assignment
def test_rounding_penalised_by_grader_fails_self_check(name):
    for variable, key in get_function_keys(name).items():
        solution = run_solutions(name)[variable]
        for decimals in () if isinstance(key, Simulator) else range(1, 8):

            def round_solution(solution=solution, decimals=decimals, **call):
                return np.round(solution(**call), decimals)

            grader_verdict = grade_answer(name, variable, {variable: round_solution})
            public_key = replace(key, unseen=())
            evidence = Evidence.from_json(
                collect_evidence({variable: round_solution}, variable, public_key.examples)
            )
            assert (
                grader_verdict.passed or judge_answer(public_key, evidence).mistake == "rounded"
            ), (
                variable,
                decimals,
            )


@each_assignment
def test_introduction_states_library_rules(name):
    introduction_text = read_source(name).cells[0].source
    assert "you may use pkteach to find it" in introduction_text
    assert "by hand" not in introduction_text
    assert "earns nothing if it calls pkteach" in introduction_text


def test_numeric_answer_may_use_library():
    code = "sigma2 = pk.process_variance(var_d=0.28, t1=1, t2=3, r2=0.02)"
    assert grade_answer("moments", "sigma2", override_solutions("moments", code)).passed


def test_moments_contains_book_check_questions():
    text = "\n".join(cell.source for cell in read_source("moments").cells)
    for question in check_questions():
        assert question.prompt in text
        if isinstance(question, Choice):
            for letter, option in zip("abcd", question.options, strict=True):
                assert f"**{letter}.** {option.text}" in text


def test_case_study_description_matches_data():
    data = pk.data.load("warfarin", filter="time>=24")
    sample_counts_by_subject = np.unique(data.subject, return_counts=True)[1]
    assert (len(sample_counts_by_subject), sum(sample_counts_by_subject == 6)) == (32, 29)
    assert data.dose == pytest.approx(1.5, abs=0.01)
    assert pk.compare(data, mean="linear").fits["sde"].variances.r2 == 0


@pytest.mark.parametrize("students", [5, pytest.param(60, marks=pytest.mark.slow)])
def test_case_study_conclusion_holds_for_personal_data(students):
    work, _ = load_keys(read_source("case_study"))
    pvalues = []
    for student in range(students):
        comparison = pk.compare(work.draw_numbers(student).data, mean="linear", population=True)
        aic_by_candidate = {name: fit.aic for name, fit in comparison.fits.items()}
        assert (
            0.7
            < (aic_by_candidate["me_ode"] - aic_by_candidate["pop_ode"])
            / (aic_by_candidate["me_ode"] - aic_by_candidate["sde"])
            < 2
        )
        pvalues.append(comparison.process_noise.pvalue)
    assert np.median(pvalues) > 0.05


@pytest.mark.parametrize("step", [50, pytest.param(1, marks=pytest.mark.slow)])
def test_case_study_wrong_fits_fall_outside_tolerance(step):
    setup_namespace = case_study_subjects.run_setup_cell()
    screened_seeds = np.flatnonzero(np.unpackbits(bytearray.fromhex(setup_namespace["SCREENED"])))
    assert len(screened_seeds) > 300
    for seed in screened_seeds[::step]:
        assert (
            case_study_subjects.measure_wrong_fit_distance(setup_namespace["subjects_for"](seed))
            > 1.5
        ), seed


def test_required_replicate_count_is_never_integer():
    work, _ = load_keys(read_source("selection"))
    for numbers in map(work.draw_numbers, range(2000)):
        replicate_count = numbers.share * (1 - numbers.share) * (1.96 / numbers.margin) ** 2
        assert abs(replicate_count - round(replicate_count)) > 1e-6


def test_bic_answer_fails_at_extreme_personal_numbers():
    work, _ = load_keys(read_source("selection"))
    personal_values = [vars(work.draw_numbers(student)) for student in range(200)]
    extreme_values = [
        [
            min_or_max(numbers[number_name] for numbers in personal_values)
            for min_or_max in (min, max)
        ]
        for number_name in ("planned", "tau2", "sigma2")
    ]
    for seed, (planned_subject_count, tau2, sigma2) in enumerate(
        itertools.product(*extreme_values)
    ):
        question = work.keys["one_source"](
            Numbers(planned=planned_subject_count, tau2=tau2, sigma2=sigma2, seed=seed)
        )
        design, truth = (
            pk.Design([0.5, 1, 2, 4, 8, 12], planned_subject_count),
            pk.Variances(tau2=tau2, sigma2=sigma2, r2=0.04),
        )
        by_bic = pk.selection_study(design, truth, criterion="bic", replicates=2000, rng=seed)
        assert question.answer - by_bic.frequencies[3, 1:3].sum() > 2 * question.tolerance


# Those with fits or studies in their keys get fewer students, unless the slow tests are run.
STUDENT_COUNTS = dict(zip(ASSIGNMENT_NAMES, (400, 400, 8, 400, 8, 8), strict=True))

PRECISION_FORMATS = {
    "one decimal": ".1f",
    "two decimal": ".2f",
    "whole number": ".0f",
    "smallest n": ".0f",
}
SIMULATED_ANSWERS = ("one_source", "best_rate", "assay_gain")


@pytest.mark.parametrize("factor", [1, pytest.param(25, marks=pytest.mark.slow)])
@each_assignment
def test_numeric_mistakes_fail_with_specific_hint_in_every_variant(name, factor):
    work, _ = load_keys(read_source(name))
    personal_keys = {variable: key for variable, key in work.keys.items() if callable(key)}
    prompts_by_variable = {
        outline_question.variable: outline_question.prompt
        for outline_question in build_outline(read_source(name), read_source(name)).values()
    }
    answers = []
    for student in range(STUDENT_COUNTS[name] * factor):
        personal_numbers = work.draw_numbers(f"student-{student:02}")
        questions = {variable: key(personal_numbers) for variable, key in personal_keys.items()}
        for variable, question in questions.items():
            assert isinstance(question, Numeric)
            case_id = (variable, student)
            assert question.answer > 4 * question.tolerance, case_id
            format_spec = next(
                (
                    precision_format
                    for phrase, precision_format in PRECISION_FORMATS.items()
                    if phrase in prompts_by_variable[variable]
                ),
                ".3g",
            )
            assert is_accepted(question, format(question.answer, format_spec)), case_id
            for mistake in question.mistakes:
                for value in (
                    mistake.value,
                    format(mistake.value, format_spec if mistake.value > 1 else ".3g"),
                ):
                    assert not is_accepted(question, value), (*case_id, mistake.name)
                    assert mistake.hint in get_hint(question, value), (
                        *case_id,
                        mistake.name,
                        value,
                    )
                # A study with another seed must not carry a mistake into the tolerance either.
                if variable in SIMULATED_ANSWERS:
                    assert abs(mistake.value - question.answer) > 2 * question.tolerance, case_id
        answers.append([question.answer for question in questions.values()])
    class_answers = answers[:300]
    min_distinct_fraction = (
        0.7 if name == "case_study" else 0.97
    )  # it has a few hundred sets of subjects
    assert len(np.unique(class_answers, axis=0)) >= min_distinct_fraction * len(class_answers)


def get_hint(question, value):
    return judge_answer(question, Evidence("", [value], [])).hint


def is_accepted(question, value):
    return judge_answer(question, Evidence("", [value], [])).passed


@pytest.mark.parametrize("students", [1, pytest.param(30, marks=pytest.mark.slow)])
@each_assignment
def test_solutions_pass_for_other_student_ids(name, students):
    for student in range(students):
        namespace = run_notebook(
            read_source(name), f"Ünïcode {student}", lambda c: is_check(c) or c.id == "plot"
        )
        assert all(
            grade_answer(name, variable, namespace).passed for variable in list_answer_names(name)
        )


def test_personal_numbers_are_stable_across_releases():
    # Students who began under one version of pkteach or numpy are graded under another.
    work, _ = load_keys(read_source("moments"))
    assert vars(work.draw_numbers("student-01")) == {
        "t1": 3.5,
        "t2": 8.0,
        "t3": 12.0,
        "r2": 0.046,
        "var_d": 0.342,
        "var_z1": 0.636,
        "n": 19,
        "seed": 534093,
    }


@each_assignment
def test_function_slips_fail_with_specific_hint(name):
    for variable, key in get_function_keys(name).items():
        for slip in key.slips:

            def call_slip(rng=None, slip=slip, **call):
                if rng is None:
                    return slip.version(**call)
                mean, covariance = slip.version(**call)
                mean = np.broadcast_to(9 if mean is None else mean, len(covariance))
                return rng.multivariate_normal(mean, covariance, call["n"])

            evidence = Evidence.from_json(
                collect_evidence(
                    {"f": call_slip}, "f", build_call_arguments(key), monitor_library=False
                )
            )
            assert judge_answer(key, evidence).hint == slip.hint, (variable, slip.name)


@each_assignment
def test_score_cell_lists_every_question(name):
    questions = build_outline(read_source(name), read_source(name)).values()
    score_arguments = eval(read_source(name).cells[-1].source.replace("work.score", "dict"))
    assert score_arguments["checked"] == {
        q.label: (q.variable, q.points) for q in questions if not q.is_manual
    }
    assert score_arguments["marked"] == {q.label: q.points for q in questions if q.is_manual}
    assert all(f"({q.points:g} point" in q.prompt for q in questions)


NUMPY_ONLY_SCRIPT = """
import sys, threading
for name in "scipy pandas matplotlib ipywidgets anywidget IPython tqdm nbformat nbgrader".split():
    sys.modules[name] = None
threading.Thread.start = None
import pkteach.progress
from pkteach.questions import bundled, build_self_study_notebook

pkteach.progress.DISPLAY_DELAY_SECONDS = 0  # as on a slow machine
for name in bundled.ASSIGNMENT_NAMES:
    cells = bundled.read_source_notebook(name)["cells"]
    model = {cell["id"]: "".join(cell["source"]) for cell in cells}
    namespace = {}
    for cell in build_self_study_notebook(name)["cells"]:
        if cell["cell_type"] == "code" and cell["id"] != "plot":
            blank = "YOUR ANSWER" in cell["source"]
            exec(model[cell["id"]] if blank else cell["source"], namespace)
"""


def test_autograded_questions_require_only_numpy():
    process = subprocess.run(
        [sys.executable, "-c", NUMPY_ONLY_SCRIPT], capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("Every check passes.") == len(ASSIGNMENT_NAMES)
