"""Judge a learner's function by its return values."""

import builtins
from collections.abc import Callable
from typing import Any

import numpy as np

from pkteach.questions.gaussian import matches_gaussian
from pkteach.questions.kinds import Arguments, Function, Simulator
from pkteach.questions.probe import MONITOR_TAMPERED, to_float_array
from pkteach.questions.verdict import (
    PASSED,
    Evidence,
    Verdict,
    is_error_result,
    make_failed_verdict,
    parse_numbers,
)

MAX_PRINTED_VALUES = 60  # values of one argument that a hint prints
NOT_A_FUNCTION_VERDICT = make_failed_verdict(
    "not a function", "Keep the def line as it was given, and run that cell again."
)


def build_call_arguments(question: object) -> list[Arguments]:
    """Build the arguments of each call to the learner's function; empty for a variable."""
    if not isinstance(question, Function):
        return []
    arguments_per_call = [*question.examples, *question.unseen]
    if isinstance(question, Simulator):
        return [
            call_arguments | {"rng": np.random.default_rng(seed)}
            for seed, call_arguments in enumerate(arguments_per_call)
        ]
    return arguments_per_call


def is_library_forbidden(question: object) -> bool:
    """Return whether a probe must monitor calls to pkteach."""
    return isinstance(question, Function) and not question.library


def judge_function(question: Function, evidence: Evidence) -> Verdict:
    """Compare a function's results with the reference's, and then with each slip's.

    Args:
        question: The key.
        evidence: The results of the calls that ``build_call_arguments`` lists.
    """
    arguments_per_call = [*question.examples, *question.unseen]
    if not evidence.was_called or len(evidence.results) != len(arguments_per_call):
        return NOT_A_FUNCTION_VERDICT
    if evidence.library_modules and not question.library:
        if evidence.library_modules == [MONITOR_TAMPERED]:
            hint = "Your function changes sys.monitoring, which the check needs. Remove that code."
            return make_failed_verdict("library", hint)
        return make_failed_verdict(
            "library", "Your function calls pkteach. Write the calculation yourself."
        )

    is_correct_per_call = _compare_results(question, question.reference, evidence.results)
    if all(is_correct_per_call):
        return PASSED
    return _diagnose_failure(question, evidence, is_correct_per_call.index(False))


def _diagnose_failure(question: Function, evidence: Evidence, first_failure_index: int) -> Verdict:
    """Identify the most specific cause of a function's wrong results."""
    error_names = [_get_error_name(result) for result in evidence.results]
    for call_arguments, error_name in zip(question.examples, error_names, strict=False):
        if error_name:
            return make_failed_verdict(
                "error", f"{_describe_call(call_arguments)} raised {error_name}."
            )
    if error_name := next(filter(None, error_names), ""):
        return make_failed_verdict("error", f"On other inputs your function raised {error_name}.")
    for known_wrong_version in question.slips:
        if all(_compare_results(question, known_wrong_version.version, evidence.results)):
            return make_failed_verdict(known_wrong_version.name, known_wrong_version.hint)
    if _is_rounded(question, evidence.results):
        hint = "Your function rounds what it returns. Leave the rounding to whoever prints it."
        return make_failed_verdict("rounded", hint)
    if first_failure_index < len(question.examples):
        return _describe_failed_example(
            question, question.examples[first_failure_index], evidence.results[first_failure_index]
        )
    return make_failed_verdict(
        "unseen inputs",
        "Your function is right on the examples and wrong on other inputs. Does it use "
        "every argument, and nothing from outside? Does it assume a size or a special case?",
    )


def _compare_results(
    question: Function, implementation: Callable[..., Any], learner_results: list[Any]
) -> list[bool]:
    """Return, for each call, whether its result matches that of ``implementation``."""
    if not isinstance(question, Simulator):
        return _match_within_tolerance(
            question, _compute_expected_results(question, implementation), learner_results
        )
    is_correct_per_call = []
    for call_arguments, learner_result in zip(
        [*question.examples, *question.unseen], learner_results, strict=True
    ):
        simulated_draws, expected_shape = (
            parse_numbers(learner_result),
            _compute_expected_shape(question, call_arguments),
        )
        has_expected_shape = _has_shape(simulated_draws, expected_shape)
        is_correct_per_call.append(
            has_expected_shape
            and matches_gaussian(
                simulated_draws.reshape(expected_shape), *implementation(**call_arguments)
            )
        )
    return is_correct_per_call


def _compute_expected_results(
    question: Function, implementation: Callable[..., Any]
) -> list[np.ndarray]:
    return [
        to_float_array(implementation(**call_arguments))
        for call_arguments in build_call_arguments(question)
    ]


def _match_within_tolerance(
    question: Function, expected_results: list[np.ndarray], learner_results: list[Any]
) -> list[bool]:
    max_magnitude = max(
        np.abs(expected[np.isfinite(expected)]).max(initial=0) for expected in expected_results
    )
    return [
        _has_shape(actual, expected.shape)
        and _is_close(question, actual.reshape(expected.shape), expected, max_magnitude)
        for actual, expected in zip(
            map(parse_numbers, learner_results), expected_results, strict=True
        )
    ]


def _has_shape(values: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Return whether ``values`` has ``shape``, ignoring axes of length one."""
    return values.squeeze().shape == tuple(length for length in shape if length != 1)


def _is_close(
    question: Function, actual: np.ndarray, expected: np.ndarray, max_magnitude: float
) -> bool:
    atol: Any = question.atol
    if atol is None:
        expected_magnitude, max_atol = (
            np.abs(np.nan_to_num(expected)),
            min(1e-4 * max_magnitude, 1e-6),
        )
        zero_threshold = (
            1e-12 * max_magnitude
        )  # A smaller value is treated as zero plus rounding error.
        atol = np.where(
            expected_magnitude > zero_threshold,
            np.minimum(max_atol, expected_magnitude / 100),
            max(max_atol, zero_threshold),
        )
    return bool(np.allclose(actual, expected, rtol=question.rtol, atol=atol, equal_nan=True))


def _is_rounded(question: Function, learner_results: list[Any]) -> bool:
    """Return whether ``learner_results`` equal the expected values rounded to 1 to 8 decimals."""
    if isinstance(question, Simulator):
        return False
    expected = _compute_expected_results(question, question.reference)
    expected_by_precision = (
        [expected_values.round(decimals) for expected_values in expected]
        for decimals in range(1, 9)
    )
    return any(
        all(_match_within_tolerance(question, rounded_expected_results, learner_results))
        for rounded_expected_results in expected_by_precision
    )


def _compute_expected_shape(question: Function, call_arguments: Arguments) -> tuple[int, ...]:
    expected = question.reference(**call_arguments)
    if isinstance(question, Simulator):
        return call_arguments["n"], len(expected[1])
    return to_float_array(expected).shape


def _describe_failed_example(
    question: Function, call_arguments: Arguments, learner_result: Any
) -> Verdict:
    """Describe the failure on an example. Calls in ``unseen`` must never be passed here."""
    call_description, expected_shape = (
        _describe_call(call_arguments),
        _compute_expected_shape(question, call_arguments),
    )
    if not _has_shape(parse_numbers(learner_result), expected_shape):
        expected_description = (
            f"numbers of shape {expected_shape}" if expected_shape else "one number"
        )
        return make_failed_verdict(
            "wrong shape",
            f"{call_description} should return {expected_description}. See its docstring.",
        )
    if isinstance(question, Simulator):
        return make_failed_verdict(
            "unrecognised",
            f"{call_description} gave draws with the wrong distribution. Check any function of "
            "yours that it calls. Then compare the means and variances of the columns, and of the "
            "changes between them, with what the model says.",
        )
    return make_failed_verdict(
        "unrecognised", f"{call_description} is not right. Work that case by hand, and compare."
    )


def _get_error_name(result: Any) -> str:
    if not is_error_result(result):
        return ""
    error_class_name = str(result["error"])
    return (
        error_class_name if isinstance(vars(builtins).get(error_class_name), type) else "an error"
    )


def _describe_call(call_arguments: Arguments) -> str:
    formatted_arguments = ", ".join(
        f"{name}={_format_argument(value)}" for name, value in call_arguments.items()
    )
    return f"Called with {formatted_arguments}, your function"


def _format_argument(value: Any) -> str:
    """Format an argument as code that a learner can paste, to six significant figures."""
    if not isinstance(value, np.ndarray | np.number | float):
        return repr(value)
    text = np.array2string(
        np.asarray(value),
        separator=", ",
        threshold=MAX_PRINTED_VALUES,
        formatter={"float_kind": _format_float, "int_kind": str},
    )
    return f"np.array({' '.join(text.split())})" if np.ndim(value) else text


def _format_float(value: Any) -> str:
    return repr(float(f"{value:.6g}")).replace("nan", "np.nan").replace("inf", "np.inf")
