"""The object that a notebook calls ``work``: personal numbers, and a check for each answer."""

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from pkteach.questions import bundled
from pkteach.questions.forms import check_form
from pkteach.questions.judge import NO_ANSWER_HINT, judge_answer
from pkteach.questions.judge_function import build_call_arguments, is_library_forbidden
from pkteach.questions.key import load_keys
from pkteach.questions.kinds import Choice, Function, Numeric, Question
from pkteach.questions.personal import Draw, Numbers, draw_personal_numbers, normalise_id
from pkteach.questions.probe import collect_evidence
from pkteach.questions.verdict import Evidence, Verdict, is_error_result, make_failed_verdict

Key = Question | Callable[[Numbers], Numeric | Choice]
Namespace = dict[str, Any]
MISSING_ID_HINT = "Type your ID in the first cell and run from there: your numbers depend on it."


class WrongAnswerError(AssertionError):
    """A failed check. Its message is the hint."""

    def _render_traceback_(self) -> list[str]:
        # IPython's default traceback would quote the cell, hidden tests included.
        return [f"Not yet. {self}"]


class Assignment:
    """One student's copy of an assignment.

    Args:
        name: The assignment's name. A bundled one's checks give hints.
        course: The course's ID.
        student_id: The ID that the student typed.
        numbers: A function from a ``numpy.random.RandomState`` to a dict of personal numbers.

    Attributes:
        verdicts: The latest verdict on each answer that has been checked; None if its key is
            private.
        scored_questions: The questions that ``score`` was last given.
        answer_forms: The form of each answer whose key is private. ``release`` sets it.

    Examples:
        >>> student_id, sigma2 = "s1", 0.12
        >>> work = Assignment("moments", course="pk101", student_id=student_id)
        >>> work.check("sigma2")
        sigma2 is right.
    """

    _manual_marking_prefix = "Your instructor marks"

    def __init__(
        self, name: str, *, course: str, student_id: object, numbers: Draw | None = None
    ) -> None:
        self.name, self.course, self.student_id = name, course, normalise_id(student_id)
        self.keys: dict[str, Key] = {}
        self.verdicts: dict[str, Verdict | None] = {}
        self.scored_questions: Mapping[str, tuple[str, float]] = {}
        self.answer_forms: Mapping[str, str] = {}
        self._draw = numbers
        self._public_keys: dict[str, Key] = {}

    def draw_numbers(self, student_id: object) -> Numbers:
        """Draw any student's numbers. Each call draws again, so edits never affect a check."""
        return draw_personal_numbers(self._draw, self.course, self.name, student_id)

    @property
    def numbers(self) -> Numbers:
        """This student's numbers."""
        return self.draw_numbers(self.student_id)

    def greet(self) -> None:
        """Print the student ID in use, or a reminder that it is missing."""
        print(
            f"You have the numbers for the ID {self.student_id!r}."
            if self.student_id
            else MISSING_ID_HINT
        )

    def key(self, name: str, question: Key) -> None:
        """Set the key for an answer.

        Args:
            name: The answer's variable or function.
            question: A question, or a function from personal numbers to a number's or a
                letter's key.
        """
        self.keys[name] = question

    def check(self, name: str) -> None:
        """Check an answer, and print the verdict.

        In a released notebook a hint is printed as a warning, so that later cells still run.

        Args:
            name: The notebook's variable or function.

        Raises:
            WrongAnswerError: With the hint, if the answer is wrong and either the notebook holds
                the key, as it does when nbgrader grades it, or this is not a notebook.
        """
        namespace = sys._getframe(1).f_globals
        verdict = self.verdicts[name] = self.verdict_on(name, namespace)
        if not self.student_id:
            self.greet()
        if verdict is None:
            print(f"{name} has an answer. It will be marked after you hand it in.")
        elif verdict.passed:
            print(f"{name} is right{' on the examples' if self._is_examples_only(name) else ''}.")
        elif name in self.keys or "get_ipython" not in namespace:
            raise WrongAnswerError(verdict.hint)
        else:
            print(f"Not yet. {verdict.hint}", file=sys.stderr)

    def score(
        self, checked: Mapping[str, tuple[str, float]], marked: Mapping[str, float] | None = None
    ) -> None:
        """Check the answers as they now stand, and print the score and what is unfinished.

        The notebook lists its own questions, since it may be older than this install.

        Args:
            checked: For each label, such as "1a", the answer's name and its points.
            marked: The points of each question that a person marks.
        """
        namespace, self.scored_questions = sys._getframe(1).f_globals, checked
        verdicts_by_label = {
            question_label: self.verdict_on(variable_name, namespace)
            for question_label, (variable_name, _) in checked.items()
        }
        has_private_key = any(
            self._resolve_question(variable_name) is None for variable_name, _ in checked.values()
        )
        if has_private_key:
            print("Some checks see only that there is an answer, so there is no score yet.")
        else:
            earned_points = sum(
                checked[question_label][1]
                for question_label, question_verdict in verdicts_by_label.items()
                if question_verdict and question_verdict.passed
            )
            total_points = sum(points for _, points in checked.values())
            print(f"Score so far: {earned_points:g} of {total_points:g} points from the checks.")
        failed_verdicts_by_label = {
            question_label: question_verdict
            for question_label, question_verdict in verdicts_by_label.items()
            if question_verdict and not question_verdict.passed
        }
        completion_message = "No answer is missing." if has_private_key else "Every check passes."
        print("Unfinished:" if failed_verdicts_by_label else completion_message)
        for question_label, verdict in failed_verdicts_by_label.items():
            state_label = "no answer" if verdict.mistake == "no answer" else "not right yet"
            print(f"  {question_label} ({checked[question_label][0]}): {state_label}")
        for caveat in self.list_caveats(variable_name for variable_name, _ in checked.values()):
            print(caveat)
        if marked:
            manual_points_text = f"{sum(marked.values()):g} more points"
            print(f"{self._manual_marking_prefix} {manual_points_text}: {'; '.join(marked)}.")

    def list_caveats(self, names: Iterable[str]) -> list[str]:
        """List the reasons why the grader may disagree with the checks of the answers ``names``."""
        caveats = []
        if not self.student_id:
            caveats.append(MISSING_ID_HINT)
        if any(map(self._is_examples_only, names)):
            caveats.append("When you hand in, your functions are also tried on other inputs.")
        return caveats

    def reveal(self, question: str) -> None:
        """Print that only the self-study copy shows solutions."""
        print("This copy of the assignment does not show solutions.")

    def verdict_on(self, name: str, namespace: Namespace) -> Verdict | None:
        """Judge the answer ``name`` in ``namespace``. None means well-formed but private."""
        if normalise_id(namespace.get("student_id", "")) != self.student_id:
            return make_failed_verdict(
                "ID changed", "The ID has changed. Run the notebook again from the top."
            )
        question = self._resolve_question(name)
        if self._is_examples_only(name) and isinstance(question, Function):
            question = replace(question, unseen=())
        evidence_json = collect_evidence(
            namespace, name, build_call_arguments(question), is_library_forbidden(question)
        )
        evidence = Evidence.from_json(evidence_json)
        if question is None:
            if evidence.is_blank:
                return make_failed_verdict("no answer", NO_ANSWER_HINT)
            is_callable = callable(namespace.get(name))
            return check_form(self.answer_forms.get(name), evidence, is_callable=is_callable)
        verdict = judge_answer(question, evidence)
        if verdict.passed:
            return verdict
        hint_lines = [verdict.hint, *self._list_hint_details(name, question, evidence, verdict)]
        return replace(verdict, hint="\n".join(hint_lines))

    def _list_hint_details(
        self, name: str, question: Question, evidence: Evidence, verdict: Verdict
    ) -> list[str]:
        """List extra hint lines for the learner's check: the error that an example raised."""
        if not isinstance(question, Function):
            return []
        example_results = evidence.results[: len(question.examples)]
        return [result["message"] for result in example_results if is_error_result(result)][:1]

    def _is_examples_only(self, name: str) -> bool:
        """Return whether the check omits inputs that the grader will use."""
        return name not in self.keys and isinstance(self._resolve_question(name), Function)

    def _resolve_question(self, name: str) -> Question | None:
        if name in self.keys:
            question_or_factory = self.keys[name]
            return (
                question_or_factory(self.numbers)
                if callable(question_or_factory)
                else question_or_factory
            )
        edition_notebooks = bundled.iter_editions(self.name)
        while name not in self._public_keys and (edition_notebook := next(edition_notebooks, None)):
            self._public_keys = load_keys(edition_notebook)[0].keys | self._public_keys
        public_key = self._public_keys.get(name)
        if callable(public_key):  # Cached: evaluating it may run a simulation.
            public_key = self._public_keys[name] = public_key(self.numbers)
        return public_key
