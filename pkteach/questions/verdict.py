"""The evidence collected from an answer, and the verdict on it."""

import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pkteach.questions.personal import normalise_id


@dataclass(frozen=True)
class Verdict:
    """The judgement on one answer.

    Attributes:
        passed: Whether it earns its points.
        mistake: A short name of the mistake, by which the instructor's report counts it.
        hint: What to tell the learner.
        student_id: The ID that was typed in the notebook.
    """

    passed: bool
    mistake: str = ""
    hint: str = ""
    student_id: str = ""


PASSED = Verdict(True)


def make_failed_verdict(mistake: str, hint: str) -> Verdict:
    """Create the verdict on a wrong answer."""
    return Verdict(False, mistake, hint)


@dataclass(frozen=True)
class Evidence:
    """The data that a probe collected from an answer.

    Attributes:
        student_id: The ID that was typed in the notebook.
        results: A variable's value, or what a function returned from each call.
        library_modules: The modules of pkteach that the function used.
        was_called: Whether the answer was a function, and was called.
    """

    student_id: str
    results: list[Any]
    library_modules: list[str]
    was_called: bool = False

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parse a probe's JSON. The text is untrusted: if malformed, it counts as no answer."""
        try:
            evidence_fields = json.loads(text)
            results, library_modules = (
                list(evidence_fields["results"]) or [None],
                list(map(str, evidence_fields["library"])),
            )
            return cls(
                normalise_id(evidence_fields["student_id"]),
                results,
                library_modules,
                bool(evidence_fields["called"]),
            )
        except (ValueError, TypeError, KeyError, RecursionError):
            return cls("", [None], [])

    @property
    def is_blank(self) -> bool:
        """Whether there is no answer."""
        return all(result in (None, "") for result in self.results)


def is_error_result(result: object) -> bool:
    """Return whether one result of the evidence records an exception."""
    return isinstance(result, dict) and "error" in result


def parse_numbers(result: Any) -> np.ndarray:
    """Convert one result of the evidence to an array, which is empty if it is not numeric."""
    try:
        return np.asarray(result, dtype=float)
    except (TypeError, ValueError, OverflowError):
        return np.empty(0)
