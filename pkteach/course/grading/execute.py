"""Run a notebook's cells in the sandbox, so that a crash or timeout affects only its cell."""

import builtins
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pkteach.course.grading.outputs import Output, OutputFilter, make_error_output
from pkteach.course.sandbox.launcher import Sandbox, Shell, ShellStoppedError
from pkteach.questions.key import EVIDENCE_MIME_TYPE

MAX_EVIDENCE_LENGTH, MAX_RESTARTS = 2_000_000, 20


@dataclass(frozen=True)
class CellStep:
    """A cell to run. If ``is_test``, the libraries are restored first and no line is skipped."""

    source: str
    is_test: bool


@dataclass
class CellOutcome:
    """The result of running one cell.

    Attributes:
        outputs: Its outputs, validated but not yet sanitised.
        errors: The built-in class and the message of each exception: those of statements that
            were skipped for what this machine lacks, and then any that ended the cell. A message
            can quote a hidden test.
        stopped: The limit that it exceeded, as a phrase that completes "The cell ...".
        value: The text of its last line's value.
        evidence: What a probe reported.
        replaced_names: For a test, the library functions that the notebook had replaced.
        is_user_defined: For a test, whether each name that it uses is defined by the notebook.
    """

    outputs: list[Output] = field(default_factory=list)
    errors: list[tuple[str, str]] = field(default_factory=list)
    stop_reason: str | None = None
    value: str | None = None
    evidence: str | None = None
    replaced_names: list[str] = field(default_factory=list)
    is_user_defined: dict[str, bool] = field(default_factory=dict)

    @property
    def error(self) -> str | None:
        """The class of the last exception, if there was one."""
        return self.errors[-1][0] if self.errors else None


def execute_steps(
    sandbox: Sandbox,
    data_directory: Path,
    steps: list[CellStep],
    extra_files: dict[str, bytes] | None = None,
) -> list[CellOutcome]:
    """Run cells in a fresh shell. If a cell terminates the shell, restart without that cell.

    Args:
        sandbox: An open sandbox.
        data_directory: A directory of data files, of which the cells get a copy.
        steps: The cells, in order.
        extra_files: The contents of further files for them, by relative path.

    Returns:
        An outcome for each step.

    Raises:
        InterruptedError: If the sandbox is closed meanwhile.
    """
    deadline = time.monotonic() + sandbox.notebook_seconds
    stopped_outcomes: dict[int, CellOutcome] = {}
    while not sandbox.closed:
        outcomes, output_filter = list[CellOutcome](), OutputFilter()
        try:
            with sandbox.open_shell(data_directory, extra_files or {}) as shell:
                for step_index, step in enumerate(steps):
                    if time.monotonic() > deadline or len(stopped_outcomes) > MAX_RESTARTS:
                        outcomes.append(
                            _make_stopped_outcome("was not run: the notebook had used up its time")
                        )
                    else:
                        outcomes.append(
                            stopped_outcomes.get(step_index)
                            or _run_step(sandbox, shell, step, output_filter)
                        )
            return outcomes
        except ShellStoppedError as error:
            outcomes.append(_make_stopped_outcome(str(error)))
            stopped_outcomes |= {
                i: outcome for i, outcome in enumerate(outcomes) if outcome.stop_reason
            }
    raise InterruptedError("grading was stopped")


def _run_step(
    sandbox: Sandbox, shell: Shell, step: CellStep, output_filter: OutputFilter
) -> CellOutcome:
    shell_reply, limit_stop_reason = shell.run(
        step.source, is_test=step.is_test, timeout_seconds=sandbox.cell_seconds
    )
    if limit_stop_reason:
        return _make_stopped_outcome(limit_stop_reason)
    try:
        return CellOutcome(
            outputs=output_filter(shell_reply["outputs"]),
            errors=[
                (_sanitise_error_name(name), str(error_message))
                for name, error_message in shell_reply["errors"]
            ],
            value=_get_last_output_data(shell_reply["outputs"], "execute_result", "text/plain"),
            evidence=_get_last_output_data(
                shell_reply["outputs"], "display_data", EVIDENCE_MIME_TYPE
            ),
            replaced_names=[ascii(name)[1:-1][:80] for name in shell_reply.get("replaced", [])[:5]],
            is_user_defined=dict(shell_reply.get("is_user_defined", {})),
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ShellStoppedError("interfered with the grader") from None


def _make_stopped_outcome(reason: str) -> CellOutcome:
    return CellOutcome([make_error_output("Stopped", f"This cell {reason}.")], stop_reason=reason)


def _sanitise_error_name(name: str) -> str:
    """Return ``name`` if it is a built-in class, else "Exception": it could leak a hidden test."""
    return name if isinstance(getattr(builtins, name, None), type) else "Exception"


def _get_last_output_data(outputs: list[Any], output_type: str, mime_type: str) -> str | None:
    payloads = [
        output["data"][mime_type]
        for output in outputs
        if output["output_type"] == output_type and mime_type in output["data"]
    ]
    return str(payloads[-1])[:MAX_EVIDENCE_LENGTH] if payloads else None
