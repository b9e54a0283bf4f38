"""``pkteach check``: rerun an assignment as the grader will, and report its checks."""

import json
import sys
import tempfile
import textwrap
from argparse import Namespace
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pkteach.cli.terminal import print_sanitised
from pkteach.errors import InputError
from pkteach.paths import get_source_directory

if TYPE_CHECKING:
    from pkteach.course.grading.execute import CellOutcome
    from pkteach.questions.outline import Question

# Runs after the notebook's last cell. The lambda gives its globals even if builtins are shadowed.
PUBLISH_RESULTS_TEMPLATE = (
    "__import__('pkteach.cli.check').cli.check.publish_results((lambda: 0).__globals__, {!r})"
)
# Runs before the notebook's first cell.
INSTALL_KEYS_TEMPLATE = "__import__('pkteach.cli.check').cli.check.install_public_keys({!r})"


@dataclass(frozen=True)
class CheckResult:
    """The result of one check. ``passed`` is None for an answer whose key is private."""

    label: str
    name: str
    points: float
    passed: bool | None = False
    hint: str = "The check could not run. Fix the errors above, and keep the set-up cell."


def add_to(commands: Any) -> None:
    """Add the ``check`` subcommand to ``commands``."""
    parser = commands.add_parser(
        "check",
        help="rerun an assignment as the grader will",
        description="Run your notebook from the top in a fresh Python and an empty directory, with "
        "the grader's time limits, and list its checks. The exit code is 1 if one fails. The "
        "file is not changed. It runs in the grader's sandbox. On a system without one, you are "
        "asked before it runs with your rights.",
    )
    parser.add_argument("notebook", type=Path, metavar="NOTEBOOK", help="the saved .ipynb file")
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="a directory of the files that came with it, if any",
    )
    parser.add_argument(
        "--no-sandbox",
        action="store_true",
        help="run the notebook with all your rights, without asking",
    )
    parser.set_defaults(run=run_command)


def run_command(args: Namespace) -> int:
    """Run the notebook and print the results. Return 1 if a check fails, else 0."""
    from pkteach.course.grading.scoring import FALSE_REPRS

    notebook, questions = _load_notebook_and_questions(args.notebook)
    default_results = [
        asdict(CheckResult(question.label, question.variable, question.points))
        for question in questions
        if question.variable
    ]
    if not questions:
        raise InputError(f"{args.notebook} has no checks. Is it an assignment?")
    outcomes_by_cell_index, report_outcome = _execute_notebook(
        notebook, PUBLISH_RESULTS_TEMPLATE.format(default_results), args
    )
    published_report = (
        json.loads(report_outcome.evidence)
        if report_outcome.evidence
        else {"results": default_results, "notes": []}
    )
    check_results = [CheckResult(**check_result) for check_result in published_report["results"]]
    for question in questions:
        if not question.variable:
            outcome = outcomes_by_cell_index[question.cell_indices[-1]]
            failure_description = _describe_cell_failure(outcome) or (
                "gave False." if outcome.value in FALSE_REPRS else ""
            )
            hint = failure_description and f"The test {failure_description}"
            check_results.append(
                CheckResult(
                    question.label, question.name, question.points, not failure_description, hint
                )
            )
    output_lines = [
        f"Cell {cell_index + 1} {failure_description}"
        for cell_index, outcome in outcomes_by_cell_index.items()
        if (failure_description := _describe_cell_failure(outcome))
    ]
    output_lines += [
        *map(_format_result, check_results),
        "",
        _format_score(check_results),
        *published_report["notes"],
    ]
    for output_line in "\n".join(output_lines).split("\n"):
        print_sanitised(output_line)
    return int(any(check_result.passed is False for check_result in check_results))


def install_public_keys(notebooks_by_path: dict[str, str]) -> None:
    """Serve the bundled notebooks from memory in the kernel, where the sandbox hides the files."""
    from pkteach.questions import bundled

    def read_notebook(path_in_exercises: str) -> dict[str, Any]:
        if path_in_exercises not in notebooks_by_path:
            raise FileNotFoundError(path_in_exercises)
        notebook: dict[str, Any] = json.loads(notebooks_by_path[path_in_exercises])
        return notebook

    bundled._read_notebook = read_notebook


def publish_results(namespace: dict[str, Any], default_results: list[dict[str, Any]]) -> None:
    """Publish each check's verdict from the notebook's kernel, even if its cell was deleted."""
    from IPython.display import publish_display_data

    from pkteach.questions.key import EVIDENCE_MIME_TYPE

    assignment, result_records = namespace["work"], []
    expected_questions = {
        question["name"]: (question["label"], question["points"]) for question in default_results
    }
    listed_questions = {
        variable_name: (question_label, points)
        for question_label, (variable_name, points) in assignment.scored_questions.items()
    }
    questions_by_variable = {
        variable_name: question
        for variable_name, question in listed_questions.items()
        if variable_name in expected_questions or variable_name in namespace
    } | expected_questions
    for variable_name, (question_label, points) in questions_by_variable.items():
        verdict = (
            assignment.verdicts[variable_name]
            if variable_name in assignment.verdicts
            else assignment.verdict_on(variable_name, namespace)
        )
        passed, hint = (verdict.passed, verdict.hint) if verdict else (None, "")
        result_records.append(
            asdict(CheckResult(question_label, variable_name, points, passed, hint))
        )
    caveat_notes = assignment.list_caveats(questions_by_variable)
    publish_display_data(
        {EVIDENCE_MIME_TYPE: json.dumps({"results": result_records, "notes": caveat_notes})}
    )


def _load_notebook_and_questions(notebook_path: Path) -> tuple[dict[str, Any], list["Question"]]:
    """Return the notebook at ``notebook_path`` and its autograded questions."""
    from pkteach.course.submissions.notebooks import UnreadableNotebookError, read_cells
    from pkteach.questions.outline import build_outline

    notebook_bytes = notebook_path.read_bytes()
    try:
        read_cells(notebook_bytes)
        notebook = json.loads(notebook_bytes)
        return notebook, [
            question
            for question in build_outline(notebook, notebook).values()
            if not question.is_manual
        ]
    except (UnreadableNotebookError, TypeError, ValueError) as reason:
        failure_cause = (
            reason
            if isinstance(reason, UnreadableNotebookError)
            else "a question's points are damaged"
        )
        raise InputError(f"{notebook_path} cannot be checked: {failure_cause}") from None


def _execute_notebook(
    notebook: dict[str, Any], final_source: str, args: Namespace
) -> tuple[dict[int, "CellOutcome"], "CellOutcome"]:
    """Return the outcomes of the code cells by index, and that of ``final_source``, run last."""
    from pkteach.course.grading.execute import CellStep, execute_steps
    from pkteach.course.sandbox.launcher import Sandbox, SandboxUnavailableError
    from pkteach.questions.outline import get_cell_source, is_test

    code_cells = {
        i: cell for i, cell in enumerate(notebook["cells"]) if cell["cell_type"] == "code"
    }
    exercises_directory = get_source_directory() / "exercises"
    notebook_texts_by_path = {
        notebook_path.relative_to(exercises_directory).as_posix(): notebook_path.read_text("utf-8")
        for glob_pattern in ("source/*/*.ipynb", "retired/*.ipynb")
        for notebook_path in exercises_directory.glob(glob_pattern)
    }
    cell_steps = [
        CellStep(INSTALL_KEYS_TEMPLATE.format(notebook_texts_by_path), False),
        *(CellStep(get_cell_source(cell), is_test(cell)) for cell in code_cells.values()),
        CellStep(final_source, False),
    ]

    def run_steps(*, is_confined: bool) -> tuple[dict[int, "CellOutcome"], "CellOutcome"]:
        with (
            tempfile.TemporaryDirectory() as empty_directory,
            Sandbox([], enabled=is_confined) as sandbox,
        ):
            _, *outcomes, final_outcome = execute_steps(
                sandbox, args.data or Path(empty_directory), cell_steps
            )
        return dict(zip(code_cells, outcomes, strict=True)), final_outcome

    if args.no_sandbox:
        return run_steps(is_confined=False)
    if sys.platform == "linux" and not all(map(find_spec, ("landlockpy", "seccompy"))):
        no_sandbox_reason = 'The sandbox needs the "course" extra of pkteach'
    else:
        no_sandbox_reason = (
            "The sandbox needs Linux 6.2 or later, with Landlock and seccomp allowed"
        )
        with suppress(SandboxUnavailableError):  # raised before any cell runs
            return run_steps(is_confined=True)
    _confirm_unconfined_run(args.notebook, no_sandbox_reason)
    return run_steps(is_confined=False)


def _confirm_unconfined_run(notebook_path: Path, reason: str) -> None:
    """Raise ``InputError`` unless the user agrees to run ``notebook_path`` without the sandbox."""
    print_sanitised(
        f"{reason}. Without it, {notebook_path} can read, change and send any of your files."
    )
    with suppress(EOFError, OSError, NotImplementedError):  # there is no interactive input
        if input("Run it with all your rights? [y/N] ").strip().lower() in ("y", "yes"):
            return
    raise InputError(f"{notebook_path} was not run. If you trust its code, add --no-sandbox")


def _describe_cell_failure(outcome: "CellOutcome") -> str:
    """Return the predicate of the sentence "The cell ...", or "" if the cell ran to its end."""
    if outcome.stop_reason:
        return f"{outcome.stop_reason}."
    return "raised " + ": ".join(filter(None, outcome.errors[-1])) if outcome.errors else ""


def _format_result(result: CheckResult) -> str:
    state_label = {True: "right", False: "not yet", None: "answered"}[result.passed]
    indented_hint = textwrap.indent(result.hint, " " * 10)
    return f"{state_label:<10}{result.label} ({result.name})\n{indented_hint}".rstrip()


def _format_score(check_results: list[CheckResult]) -> str:
    earned_points = sum(result.points for result in check_results if result.passed)
    checked_points = sum(result.points for result in check_results if result.passed is not None)
    private_points = sum(result.points for result in check_results if result.passed is None)
    score_lines = (
        [f"Score: {earned_points:g} of {checked_points:g} points from the checks."]
        if checked_points
        else []
    )
    if private_points:
        score_lines.append(
            f"Answers for {private_points:g} points will be marked after you hand in."
        )
    return "\n".join(score_lines)
