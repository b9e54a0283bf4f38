"""Detect where the grader's run of a notebook may differ from the student's.

Points that are lost after such a difference may not be the student's fault, so they are flagged.
"""

import re

from pkteach.course.grading.execute import CellOutcome
from pkteach.course.grading.outputs import (
    Output,
    OutputFilter,
    get_output_text,
    is_image_output,
    make_stream_output,
)
from pkteach.course.grading.scoring import TRUE_REPRS
from pkteach.course.submissions.notebooks import Cell
from pkteach.questions.verdict import Evidence, is_error_result

# Errors that the grading environment can cause. Each text completes "The cell ...".
ENVIRONMENT_ERROR_CAUSES = {
    "EOFError": "waited for input()",
    "SystemExit": "called exit()",
    "MemoryError": "ran out of memory",
    "PermissionError": "tried to use a file, a program or the network outside the sandbox",
    "FileNotFoundError": "needs a file that is not here",
    "ModuleNotFoundError": "imports a package that is not installed",
    "ImportError": "needs a package, or a part of one, that is not installed",
    "OSError": "met a limit of the sandbox",
}
# The messages of errors that another version of Python or of a library may not raise.
VERSION_ERROR_MESSAGE = re.compile(
    r"(?i)module '[\w.]+' has no attribute|(was|been) removed|deprecated|unexpected keyword"
    r"|'(numpy\.\w+|DataFrame|Series|Styler|Axes|Figure|Canvas\w*|FigureCanvas\w*)' object has no"
    r"|0-dimensional arrays can be converted|^f-string|cell magic|^File `.*` not found|latex"
    r"|not a valid package style"
)
RESULT_MISMATCH_REASON = "gave another result than the one that the student saved"


def describe_difference(
    cell: Cell, outcome: CellOutcome, *, is_same_code: bool = True
) -> str | None:
    """Describe how a cell's run may differ from the student's.

    Args:
        cell: The cell as it was handed in, with its saved outputs.
        outcome: Its result in the grader's run.
        is_same_code: False for a test with a hidden part, which the student did not run.

    Returns:
        A phrase that completes "The cell ...", or None. It quotes nothing that the code produced.

    Examples:
        >>> cell = Cell("code", "x = f()", "", "", outputs=[], was_run=True)
        >>> outcome = CellOutcome(errors=[("NameError", "name 'f' is not defined")])
        >>> describe_difference(cell, outcome)
        'raised NameError, which the student did not see'
    """
    if outcome.stop_reason:
        return outcome.stop_reason
    if not outcome.errors:
        return None
    saved_errors = {
        (output["ename"], output["evalue"])
        for output in _filter_saved_outputs(cell)
        if output["output_type"] == "error"
    }
    for error_name, error_message in outcome.errors:
        if (error_name, error_message) in saved_errors:
            continue
        if error_name in ENVIRONMENT_ERROR_CAUSES:
            return ENVIRONMENT_ERROR_CAUSES[error_name]
        if VERSION_ERROR_MESSAGE.search(error_message):
            return "raised an error that another version of Python or a library may not"
        if is_same_code and cell.was_run and not saved_errors:
            return f"raised {error_name}, which the student did not see"
    return None


def describe_test_difference(cell: Cell, outcome: CellOutcome, *, is_same_code: bool) -> str | None:
    """Describe a difference for a test that lost points, including a saved passing output."""
    saved_text = "\n".join(get_output_text(output) for output in _filter_saved_outputs(cell))
    if outcome.evidence is None:
        has_saved_true = (
            is_same_code and saved_text in TRUE_REPRS and outcome.value not in TRUE_REPRS
        )
        return describe_difference(cell, outcome, is_same_code=is_same_code) or (
            RESULT_MISMATCH_REASON if has_saved_true else None
        )
    # The probe catches what the student's function raises. Its first call is on an example.
    probe_results = Evidence.from_json(outcome.evidence).results
    probe_errors = [
        (str(probe_result["error"]), str(probe_result.get("message")))
        for probe_result in probe_results
        if is_error_result(probe_result)
    ]
    new_errors = [
        (error_name, error_message)
        for error_name, error_message in probe_errors
        if not (error_message and error_message in saved_text)
    ]
    if difference_description := describe_difference(
        cell, CellOutcome(errors=new_errors), is_same_code=False
    ):
        return difference_description
    if probe_results[0] in (None, ""):
        passing_pattern = "(is right|has an answer)"
    else:
        passing_pattern = "is right" if is_error_result(probe_results[0]) else r"is right\."
    return RESULT_MISMATCH_REASON if re.search(rf"(?m)^\w+ {passing_pattern}", saved_text) else None


def get_fallback_outputs(cell: Cell, outcome: CellOutcome) -> list[Output] | None:
    """Return the student's saved outputs after a note, or None if the marker needs no fallback.

    The fallback applies when they contain a plot, and the grader's run differs from the
    student's or drew none.
    """
    saved_outputs = _filter_saved_outputs(cell)
    cause = describe_difference(cell, outcome)
    if not cause and not any(map(is_image_output, outcome.outputs)):
        cause = "drew no plot"
    if not cause or not any(map(is_image_output, saved_outputs)):
        return None
    fallback_notice = (
        f"[In grading, this cell {cause}. These are the outputs that the student saved.]\n"
    )
    return [make_stream_output(fallback_notice), *saved_outputs]


def _filter_saved_outputs(cell: Cell) -> list[Output]:
    return OutputFilter()(cell.outputs)
