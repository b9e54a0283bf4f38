"""Identification of a file's sender from the name that an LMS or the instructor gave it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from nbgrader.api import Student

from pkteach.course.names import are_names_compatible, normalise_text, tokenize_name
from pkteach.course.submissions.lms_names import CANVAS, MOODLE, LmsName, parse_lms_name
from pkteach.errors import InputError

GROUP_NAME_PATTERN = re.compile(
    r"(group|team|gruppe|groupe|grupo|gruppo|groep|equipe|equipo)(\b|\d|.$)"
)


class UnmatchedSenderError(Exception):
    """A file matches no student, or several. The message gives the reason."""


@dataclass(frozen=True)
class Sender:
    """The student who sent a file.

    Attributes:
        student: Their ID.
        lms_name: The parsed file name, if the file is from an LMS.
        is_exact_match: False if the name matches only when middle names are ignored.
        has_name_mismatch: Whether Canvas gives their number with another name, as it does for a
            group.
    """

    student: str
    lms_name: LmsName | None = None
    is_exact_match: bool = True
    has_name_mismatch: bool = False


class StudentIndex:
    """An index of the class by ID, name and LMS number. An ambiguous file matches no student.

    Args:
        students: The roster.
        instructor_matches: The student whom the instructor has assigned to an LMS user number, by
            number.

    Examples:
        >>> index = StudentIndex([Student(id="s1", first_name="Student", last_name="One")])
        >>> path = PurePosixPath("Student M. One_5_assignsubmission_file/a.ipynb")
        >>> index.identify_sender(path).student
        's1'
    """

    def __init__(
        self, students: Iterable[Student], instructor_matches: Mapping[str, str] | None = None
    ) -> None:
        self._ids_by_name: dict[str, set[str]] = defaultdict(set)
        self._ids_by_alias: dict[str, set[str]] = defaultdict(set)
        self._ids_by_lms_user: dict[str, set[str]] = defaultdict(set)
        self._students = {student.id: student for student in students}
        self._name_tokens = {
            student.id: tokenize_name(student.first_name, student.last_name)
            for student in self._students.values()
        }
        self._instructor_matches = instructor_matches or {}
        for student in self._students.values():
            first_name, last_name = student.first_name or "", student.last_name or ""
            for normalised_full_name in filter(
                None,
                (normalise_text(first_name + last_name), normalise_text(last_name + first_name)),
            ):
                self._ids_by_name[normalised_full_name].add(student.id)
            for id_or_email in filter(None, (student.id, student.email)):
                self._ids_by_alias[_normalise_case(id_or_email)].add(student.id)
            if student.lms_user_id:
                self._ids_by_lms_user[student.lms_user_id].add(student.id)

    def match_paths(
        self, paths: Iterable[PurePosixPath]
    ) -> tuple[dict[PurePosixPath, Sender], dict[PurePosixPath, str]]:
        """Return the sender of each matched path, and the reason for each unmatched path."""
        senders_by_path, reasons_by_unmatched_path = {}, {}
        for path in paths:
            try:
                senders_by_path[path] = self.identify_sender(path)
            except UnmatchedSenderError as error:
                reasons_by_unmatched_path[path] = str(error)
        for path in _find_ambiguous_paths(senders_by_path):
            reasons_by_unmatched_path[path] = (
                f"two people in this download could be {senders_by_path.pop(path).student}"
            )
        return senders_by_path, reasons_by_unmatched_path

    def identify_sender(self, path: PurePosixPath) -> Sender:
        """Identify the sender of one file.

        Raises:
            UnmatchedSenderError: If ``path`` matches no student, or several.
        """
        # The outermost name is the LMS's or the instructor's; the student chose the rest.
        for component_count, path_component in enumerate(path.parts, 1):
            if matching_ids := self._ids_by_alias.get(_normalise_case(path_component)):
                return self.make_sender(_require_single_match(matching_ids), parse_lms_name(path))
            prefix_lms_name = parse_lms_name(PurePosixPath(*path.parts[:component_count]))
            if prefix_lms_name and prefix_lms_name.lms == MOODLE:
                break
        lms_name = parse_lms_name(path)
        if lms_name is None:
            return self._match_path_text(path)
        if lms_name.user in self._instructor_matches:
            return Sender(self._instructor_matches[lms_name.user], lms_name)
        return (
            self._match_canvas_name(lms_name)
            if lms_name.lms == CANVAS
            else self._match_moodle_name(lms_name)
        )

    def make_sender(self, student: str, lms_name: LmsName | None) -> Sender:
        """Make the sender of a file that the instructor has assigned to ``student``.

        ``lms_name`` is kept only if it can be this student's, because feedback is routed by it.
        """
        if lms_name is None:
            return Sender(student)
        if ids_with_lms_user := self._ids_by_lms_user.get(lms_name.user):
            belongs_to_student = student in ids_with_lms_user
        else:  # anonymous, or under their own name
            name, name_tokens = normalise_text(lms_name.name), self._name_tokens[student]
            has_student_name = any(token in name for token in name_tokens) and not _is_group_name(
                lms_name
            )
            belongs_to_student = (
                has_student_name or not name or (not name_tokens and not _is_group_name(lms_name))
            )
        return Sender(student, lms_name if belongs_to_student else None)

    def validate_download(self, paths: Iterable[PurePosixPath]) -> None:
        """Reject a download that does not identify each student.

        Raises:
            InputError: If it is from an anonymous assignment or a group assignment.
        """
        lms_names = list(
            {
                lms_name.user: lms_name for lms_name in map(parse_lms_name, paths) if lms_name
            }.values()
        )
        unknown_names = [name for name in lms_names if not self._is_student(name)]
        distinct_names = {normalise_text(name.name) for name in unknown_names}
        # Moodle calls everyone "Participant", in the site's language.
        are_names_identical = len(distinct_names) == 1 and len(unknown_names) == len(lms_names) > 1
        if distinct_names & {"", "participant"} or (
            are_names_identical and unknown_names[0].lms == MOODLE
        ):
            raise InputError(
                "this is an anonymous download, which does not say whose each file is. Post the "
                "grades in Canvas, or reveal the identities in Moodle, and download it again"
            )
        group_names = [name for name in unknown_names if _is_group_name(name)]
        # Canvas files a group's work under the group's name and the number of one member.
        mismatched_names = [
            lms_name
            for lms_name in unknown_names
            if lms_name.lms == CANVAS and lms_name.user in self._ids_by_lms_user
        ]
        if group_names or len({normalise_text(name.name) for name in mismatched_names}) > max(
            1, len(lms_names) / 2
        ):
            raise InputError(
                f"this is a group download: {(group_names or mismatched_names)[0].name!r} "
                "is no student's name. "
                "Work is graded for one student at a time, so set an individual assignment, or "
                "unpack the zip and collect each file with --student"
            )

    def _is_student(self, lms_name: LmsName) -> bool:
        normalised_sender_name = normalise_text(lms_name.name)
        ids_with_lms_user = self._ids_by_lms_user.get(lms_name.user, set())
        if lms_name.user in self._instructor_matches or normalised_sender_name in self._ids_by_name:
            return True
        if lms_name.lms == MOODLE:
            # Before 4.1, Moodle puts the group's name in front of each member's.
            return bool(self._match_ignoring_middle_names(lms_name.name)) and not _is_group_name(
                lms_name
            )
        return bool(normalised_sender_name) and any(
            _matches_concatenated_name(normalised_sender_name, self._name_tokens[student_id])
            for student_id in ids_with_lms_user
        )

    def _match_moodle_name(self, lms_name: LmsName) -> Sender:
        ids_with_exact_name = self._ids_by_name.get(normalise_text(lms_name.name), set())
        name_matches = ids_with_exact_name or self._match_ignoring_middle_names(lms_name.name)
        # Moodle's number is not the student's, but a grading worksheet lists it.
        ids_with_lms_user = name_matches & self._ids_by_lms_user.get(lms_name.user, set())
        return Sender(
            _require_single_match(ids_with_lms_user or name_matches),
            lms_name,
            bool(ids_with_exact_name or ids_with_lms_user),
        )

    def _match_canvas_name(self, lms_name: LmsName) -> Sender:
        ids_with_lms_user = self._ids_by_lms_user.get(lms_name.user, set())
        # Not every name of this shape is from Canvas: it may be an ID and a date.
        if matching_ids := ids_with_lms_user | self._ids_by_alias.get(
            _normalise_case(lms_name.name), set()
        ):
            if not ids_with_lms_user:
                return Sender(_require_single_match(matching_ids))
            return Sender(
                _require_single_match(matching_ids),
                lms_name,
                has_name_mismatch=not self._is_student(lms_name),
            )
        normalised_sender_name = normalise_text(lms_name.name)
        exact_matches = self._ids_by_name.get(normalised_sender_name) or self._ids_by_alias.get(
            lms_name.user, set()
        )
        ids_with_matching_name = exact_matches or {
            student_id
            for student_id, student in self._students.items()
            if _has_student_name_prefix(normalised_sender_name, student)
        }
        # A student with the same name and another Canvas number is a different person.
        ids_without_lms_user = {
            student for student in ids_with_matching_name if not self._students[student].lms_user_id
        }
        return Sender(_require_single_match(ids_without_lms_user), lms_name, bool(exact_matches))

    def _match_ignoring_middle_names(self, sender_name: str) -> set[str]:
        query_tokens = tokenize_name(sender_name)
        return {
            student_id
            for student_id, name_tokens in self._name_tokens.items()
            if len(query_tokens & name_tokens) >= 2
            and are_names_compatible(query_tokens, name_tokens)
        }

    def _match_path_text(self, path: PurePosixPath) -> Sender:
        """Match the student whose ID or full name is in ``path``, ignoring a copy's "(1)"."""
        normalised_path_text = _normalise_case(re.sub(r"\(\d+\)", "", str(path.with_suffix(""))))
        aliases_in_path = [
            alias for alias in self._ids_by_alias if _contains_word(normalised_path_text, alias)
        ]
        longest_aliases = [
            alias
            for alias in aliases_in_path
            if not any(
                alias != other_alias and alias in other_alias for other_alias in aliases_in_path
            )
        ]
        if longest_aliases:
            return Sender(
                _require_single_match(
                    set().union(*(self._ids_by_alias[alias] for alias in longest_aliases))
                )
            )
        path_components = normalised_path_text.split("/")
        ids_with_exact_name = set().union(
            *(
                self._ids_by_name.get(normalise_text(path_component), ())
                for path_component in path_components
            )
        )
        name_matches = ids_with_exact_name or set().union(
            *map(self._match_ignoring_middle_names, path_components)
        )
        return Sender(_require_single_match(name_matches), is_exact_match=bool(ids_with_exact_name))


def _is_group_name(lms_name: LmsName) -> bool:
    return bool(GROUP_NAME_PATTERN.search(lms_name.name.casefold()))


def _matches_concatenated_name(name: str, name_tokens: frozenset[str]) -> bool:
    """Return whether ``name`` can be the joined tokens. One short token is no evidence."""
    matching_tokens = [token for token in name_tokens if token in name]
    return (
        not name_tokens
        or len(matching_tokens) > 1
        or 2 * len("".join(matching_tokens)) >= len(name)
    )


def _has_student_name_prefix(name: str, student: Student) -> bool:
    """Match ``name`` as Canvas joins it: last name, first name, then any middle names."""
    given_names = (student.first_name or "").split()
    return bool(given_names and student.last_name) and name.startswith(
        normalise_text(student.last_name + given_names[0])
    )


def _find_ambiguous_paths(senders_by_path: dict[PurePosixPath, Sender]) -> list[PurePosixPath]:
    """Find the files of distinct LMS users who match the same student equally well."""
    lms_users_by_match: dict[tuple[str, bool], set[str]] = defaultdict(set)
    sender_and_user_by_path = {
        path: (sender, sender.lms_name.user)
        for path, sender in senders_by_path.items()
        if sender.lms_name
    }
    for sender, lms_user_id in sender_and_user_by_path.values():
        lms_users_by_match[sender.student, sender.is_exact_match].add(lms_user_id)
    return [
        path
        for path, (sender, lms_user_id) in sender_and_user_by_path.items()
        if (lms_users_by_match[sender.student, True] or lms_users_by_match[sender.student, False])
        != {lms_user_id}
    ]


def _contains_word(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", text))


def _normalise_case(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _require_single_match(matching_student_ids: set[str]) -> str:
    if not matching_student_ids:
        raise UnmatchedSenderError("nobody on the roster fits this name")
    if len(matching_student_ids) > 1:
        raise UnmatchedSenderError(f"it could be from {' or '.join(sorted(matching_student_ids))}")
    return next(iter(matching_student_ids))
