"""Verdicts on answers in the forms that learners give."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pkteach.errors import InputError
from pkteach.questions import Function, Mistake, Simulator, check_questions, letter, number
from pkteach.questions.judge import judge_answer
from pkteach.questions.judge_function import build_call_arguments
from pkteach.questions.probe import collect_evidence
from pkteach.questions.verdict import Evidence

SIGMA2_QUESTION = check_questions()[0]
DOUBLING_QUESTION = Function(lambda x: 2 * x, examples=[{"x": 1.5}], unseen=[{"x": 987.25}])


def judge_value(question, answer):
    return judge_answer(
        question,
        Evidence.from_json(collect_evidence({"a": answer}, "a", build_call_arguments(question))),
    )


@pytest.mark.parametrize(
    "answer",
    [0.12, 0.24 / 2, "0.12", "0,12", np.float32(0.12), np.array([0.12]), pd.Series([0.12])],
)
def test_numeric_answer_accepts_scalar_representations(answer):
    assert judge_value(SIGMA2_QUESTION, answer).passed


@pytest.mark.parametrize(
    "answer", [(0, 12), "12%", [0.12, 0.14], np.nan, np.inf, {}, print, 10**400, [], 1j]
)
def test_non_scalar_answer_is_not_a_number(answer):
    assert judge_value(SIGMA2_QUESTION, answer).mistake == "not a number"


@pytest.mark.parametrize("question", [SIGMA2_QUESTION, letter("a", b="no"), DOUBLING_QUESTION])
@pytest.mark.parametrize("answer", [None, ..., ""])
def test_blank_answer_is_no_answer(question, answer):
    assert judge_value(question, answer).mistake == "no answer"


def test_overridden_equality_does_not_pass():
    class AlwaysEqual:
        __hash__ = None

        def __eq__(self, other):
            return True

    assert not judge_value(SIGMA2_QUESTION, AlwaysEqual()).passed
    assert not judge_value(DOUBLING_QUESTION, lambda x: AlwaysEqual()).passed


@settings(derandomize=True)
@given(st.floats(1e-8, 1e8), st.sampled_from([1, -1]))
def test_default_tolerance_is_two_significant_figures(size, sign):
    question = number(sign * size)
    assert judge_value(question, float(f"{sign * size:.2g}")).passed
    assert not judge_value(question, sign * size * 1.1).passed


def test_nearest_mistake_selects_hint():
    question = number(1, Mistake("far", 2.03, "far hint"), Mistake("near", 2.0, "near hint"))
    assert judge_value(question, 2.001).hint == "near hint"


def test_near_miss_is_not_attributed_to_farther_mistake():
    question = number(45.47, Mistake("wrong fit", 44.9, "Which fit?"), tolerance=0.02)
    assert judge_value(question, 45.5).mistake == "unrecognised"


def test_first_check_question_hints_omit_answer():
    assert SIGMA2_QUESTION.answer == pytest.approx(0.12)
    assert [round(mistake.value, 2) for mistake in SIGMA2_QUESTION.mistakes] == [
        0.14,
        0.13,
        0.24,
        0.08,
    ]
    assert not any("12" in mistake.hint for mistake in SIGMA2_QUESTION.mistakes)


@pytest.mark.parametrize(
    ("answer", "mistake"),
    [("b", ""), (" B ", ""), ("(b)", ""), ("b.", ""), (["b"], ""), ("a", "option a")]
    + [(answer, "not a letter") for answer in ("ab", "c", 2, ["a", "b"])],
)
def test_choice_answer_is_normalised(answer, mistake):
    assert judge_value(letter("b", a="no"), answer).mistake == mistake


def test_letter_rejects_gaps_in_options():
    with pytest.raises(InputError, match="lettered"):
        letter("c", a="no")


@pytest.mark.parametrize(
    "answer",
    [
        lambda a, b: a - b,
        lambda x, y, /: x - y,
        lambda *given: given[0] - given[1],
        lambda y, x: x - y,
        lambda *, x, y: x - y,
        np.subtract,
    ],
)
def test_parameters_may_be_renamed_or_reordered(answer):
    assert judge_value(Function(lambda x, y: x - y, [{"x": 5, "y": 2}]), answer).passed


def test_rounded_result_is_identified():
    question = Function(lambda x: x / 3, [{"x": 1}])
    assert judge_value(question, lambda x: round(x / 3, 2)).mistake == "rounded"


def test_percentage_is_identified_only_for_proportions():
    assert judge_value(number(0.323), 32.3).mistake == "percentage"
    assert judge_value(number(0.323), 64.6).mistake == "unrecognised"
    assert judge_value(number(3.23), 323).mistake == "unrecognised"
    assert "%" in judge_value(number(0.323), "32.3%").hint


def test_return_reminder_applies_only_to_functions():
    assert "return" in judge_value(DOUBLING_QUESTION, lambda x: None).hint
    assert "return" not in judge_value(SIGMA2_QUESTION, ...).hint


def test_hard_coded_examples_fail_unseen_inputs():
    assert judge_value(DOUBLING_QUESTION, lambda x: 3.0).mistake == "unseen inputs"


def test_non_callable_answer_fails_function_question():
    assert judge_value(Function(lambda x: 2 * x, [{"x": 1.5}]), 3.0).mistake == "not a function"


def test_function_output_is_suppressed_without_penalty(capsys):
    def print_and_double(x):
        print(x)
        print(x, file=__import__("sys").stderr)
        return 2 * x

    assert judge_value(DOUBLING_QUESTION, print_and_double).passed
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("error", [ValueError, SystemExit, type("Error987", (Exception,), {})])
def test_hint_never_contains_unseen_input(error):
    def raise_on_unseen_input(x):
        if x != 1.5:
            raise error(x)
        return 3.0

    verdict = judge_value(DOUBLING_QUESTION, raise_on_unseen_input)
    assert verdict.mistake == "error"
    assert "987" not in verdict.hint


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("error"), inner),
)


@settings(derandomize=True)
@given(
    st.lists(JSON_VALUES, min_size=1, max_size=3),
    st.sampled_from([SIGMA2_QUESTION, letter("a"), DOUBLING_QUESTION]),
)
def test_arbitrary_evidence_fails_without_raising(results, question):
    assert judge_answer(question, Evidence("", results, [], was_called=True)).mistake


@pytest.mark.parametrize("text", ["", "[]", "{}", "7", '{"results": 3}', "[" * 10**5])
def test_malformed_evidence_is_no_answer(text):
    assert Evidence.from_json(text).is_blank


def test_indistinguishable_mistakes_merge_hints():
    question = number(4.2, Mistake("halved", 2.7059, "Why half?"), Mistake("5%", 2.7055, "Level?"))
    for answer in (2.71, 2.7055, 2.7059):
        assert judge_value(question, answer).hint.endswith("(1) Why half? (2) Level?")


def make_scaled_question(size, **tolerances):
    return Function(lambda x: size * x, [{"x": 1.5}, {"x": 0}], [{"x": 7}], **tolerances)


@pytest.mark.parametrize("size", [1e-30, 1e-9, 1e-5, 1, 1e12])
def test_default_atol_scales_with_results(size):
    assert judge_value(
        make_scaled_question(size), lambda x: size * (x + 0.1 + 0.2 - 0.3) * 1.0001
    ).passed
    for wrong_function in (lambda x: 0, lambda x: size * x * 1.001, lambda x: size * (x or 0.01)):
        assert not judge_value(make_scaled_question(size), wrong_function).passed


def test_small_result_is_checked_beside_large_result():
    question = Function(lambda x: (40 * x, 1e-9 * x), [{"x": 1}])
    assert judge_value(question, lambda x: (40, 1.0001e-9)).passed
    assert not judge_value(question, lambda x: (40, 0)).passed


def test_rounding_residue_matches_zero():
    question = Function(lambda x: (x, x + 0.2 - 0.3), [{"x": 0.1}])
    assert judge_value(question, lambda x: (x, 0)).passed


def test_explicit_tolerances_override_defaults():
    assert judge_value(make_scaled_question(1e-9, rtol=0.05), lambda x: 1.04e-9 * x).passed
    assert not judge_value(
        make_scaled_question(1, rtol=0, atol=0), lambda x: x * (1 + 1e-12)
    ).passed
    assert judge_value(make_scaled_question(1, atol=0.5), lambda x: x + 0.4).passed
    with pytest.raises(InputError, match="atol cannot be negative"):
        make_scaled_question(1, atol=-1)


@pytest.mark.parametrize("sd", [1e-9, 1, 1e9])
def test_simulator_check_is_scale_invariant(sd):
    question = Simulator(lambda n: (5 * sd, np.diag([0, sd**2])), [{"n": 500}])
    assert judge_value(question, lambda n, rng: rng.normal(5 * sd, [0, sd], (n, 2))).passed
    assert not judge_value(question, lambda n, rng: np.full((n, 2), 5 * sd)).passed
    assert not judge_value(question, lambda n, rng: rng.normal(0, [0, sd], (n, 2))).passed


@pytest.mark.parametrize(
    "wrap", [np.atleast_1d, np.atleast_2d, lambda x: [x], lambda x: pd.Series([x])]
)
def test_wrapped_scalar_is_judged_by_value(wrap):
    pair_question = Function(lambda x: (x, 2 * x), [{"x": 1.5}])
    assert judge_value(DOUBLING_QUESTION, lambda x: wrap(2 * x)).passed
    assert judge_value(pair_question, lambda x: (wrap(x), 2 * x)).passed
    assert judge_value(pair_question, lambda x: [wrap(x), np.array([2 * x])]).passed
    assert judge_value(pair_question, lambda x: (wrap(x), 5 * x)).mistake == "unrecognised"
    assert judge_value(DOUBLING_QUESTION, lambda x: wrap(5 * x)).mistake == "unrecognised"
    assert judge_value(pair_question, lambda x: (wrap(x), [x, x])).mistake == "wrong shape"


def test_single_column_simulator_may_return_vector():
    question = Simulator(lambda n: (0, [[1.0]]), [{"n": 500}])
    assert judge_value(question, lambda n, rng: rng.normal(size=n)).passed


def test_hint_formats_failing_input_as_evaluable_code():
    y = np.append(np.arange(11) * 1.25e-9, np.nan).reshape(4, 3)
    hint = judge_value(Function(lambda y: 1, [{"y": y}]), lambda y: 2).hint
    argument_code = hint.removeprefix("Called with y=").partition(", your function")[0]
    np.testing.assert_allclose(eval(argument_code), y)
