"""Parsing of a class list, as Canvas, Moodle or a spreadsheet saves it."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pkteach.course.names import are_names_compatible, make_id_key, normalise_text, tokenize_name
from pkteach.data.sheets import Limits
from pkteach.data.table import read_table
from pkteach.errors import InputError

MAX_ROSTER_BYTES = 10_000_000
ROSTER_LIMITS = Limits(max_bytes=50_000_000, max_rows=100_000, max_columns=1_000, max_cells=10**7)
# Normalised headings, in order of preference. Canvas writes English in every language, and
# Moodle translates. For unlisted languages, see `_infer_column_keys`.
EMAIL_HEADINGS = "emailaddress email mail emailadresse adressedecourriel courriel direcciondecorreo"
HEADINGS_BY_FIELD = {
    "id": "studentid sisuserid idnumber studentnumber studentno matriculationnumber idnummer "
    "matrikelnummer numerodidentification numerodetudiant numerodeid numerodeidentificacao "
    "numeroid codiceidentificativo numerid sisloginid username anmeldename login netid id userid "
    + EMAIL_HEADINGS,
    "first_name": "firstname givenname forename first vorname prenom nombre nombres nome voornaam",
    "last_name": "lastname surname familyname last nachname nomdefamille apellidos apellido "
    "cognome sobrenome apelido achternaam",
    "name": "student fullname studentname name nom",
    "email": EMAIL_HEADINGS,
    "lms_user_id": "lmsuserid canvasid canvasuserid identifier",
    "SIS User ID": "sisuserid",
    "SIS Login ID": "sisloginid",
    "Section": "section",
}
CANVAS_COLUMNS = ("SIS User ID", "SIS Login ID", "Section")
CANVAS_TEST_STUDENT = tokenize_name("Test Student")
# Canvas translates that name, but the test student's login is always an HMAC-SHA1.
CANVAS_TEST_LOGIN_PATTERN = re.compile(r"[0-9a-f]{40}")
# An ID names a directory, and nbgrader puts it into glob patterns, URLs and scripts.
SAFE_ID_PATTERN = re.compile(r"\w([\w.@'+-]{0,98}\w)?")
# Excel shows a long number as 1.23E+11, and saves what it shows.
ROUNDED_ID_PATTERN = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
EMAIL_PATTERN = re.compile(r"[^@\s]+@[^@\s]+\.[^@\s]+")
MOODLE_PARTICIPANT_PATTERN = re.compile(r"\D+[ /]\D*(\d+)")  # "Participant 12", "Teilnehmer/in12"

RosterRow = dict[str, str]  # by normalised heading
NameTokensById = Mapping[str, frozenset[str]]  # each student's name tokens


@dataclass(frozen=True)
class Roster:
    """A class list.

    Attributes:
        students: Each student's names, email address and LMS columns, by ID.
        id_column: The heading of the column that gave the IDs.
        rows_without_id: The rows that were skipped because they have no ID, such as a teacher's.
        enrolled_ids: The ID in the course, for each student whose row gives it in any column.
    """

    students: dict[str, dict[str, str]]
    id_column: str
    rows_without_id: list[str] = field(default_factory=list)
    enrolled_ids: dict[str, str] = field(default_factory=dict)


def read_roster(
    path: Path, id_column: str | None = None, enrolled_names: NameTokensById | None = None
) -> Roster:
    r"""Read a class list.

    Args:
        path: A CSV or ``.xlsx`` file with a row for each student.
        id_column: The heading of the ID column. By default it is the column that contains the IDs
            of ``enrolled_names``, or else the most preferred known heading that most rows fill.
        enrolled_names: The name tokens of the students who are already in the course, by ID.

    Returns:
        The students, in the file's order.

    Raises:
        InputError: If there is no column of IDs, or an ID is unusable or belongs to two people.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = Path(directory, "roster.csv")
        ...     _ = path.write_text("Vorname;Nachname;ID-Nummer\nStudent;One;0011\nA;Teacher;")
        ...     roster = read_roster(path)
        >>> roster.students["0011"]["last_name"], roster.rows_without_id
        ('One', ['line 3 (A Teacher)'])
    """
    headings_by_key, rows_by_line = _read_rows(path, id_column)
    enrolled_id_column_key, enrolled_ids_by_line = _find_enrolled_id_column(
        rows_by_line, enrolled_names or {}
    )
    id_column_key = _choose_id_column(
        path, headings_by_key, rows_by_line, id_column or enrolled_id_column_key
    )
    roster, first_line_by_id = Roster({}, headings_by_key[id_column_key]), dict[str, int]()
    for line_number, row in rows_by_line.items():
        student_id, student_fields = row[id_column_key], _extract_fields(row)
        if not student_id:
            full_name = f"{student_fields['first_name']} {student_fields['last_name']}".strip()
            roster.rows_without_id.append(
                f"line {line_number} ({full_name})" if full_name else f"line {line_number}"
            )
            continue
        _validate_id(
            student_id, f"{path}, line {line_number}, column {headings_by_key[id_column_key]!r}"
        )
        first_line_number = first_line_by_id.setdefault(student_id.casefold(), line_number)
        # An LMS lists a student once for each section.
        first_identity_fields = _get_identity_fields(roster.students.get(student_id, {}))
        if first_line_number != line_number and first_identity_fields != _get_identity_fields(
            student_fields
        ):
            raise InputError(
                f"{path}: lines {first_line_number} and {line_number} share the ID {student_id!r}"
            )
        roster.students.setdefault(student_id, student_fields)
        if line_number in enrolled_ids_by_line:
            roster.enrolled_ids[student_id] = enrolled_ids_by_line[line_number]
    return roster


def get_name_tokens(fields: Mapping[str, str]) -> frozenset[str]:
    """Return the name tokens of one entry of `Roster.students`."""
    return tokenize_name(fields.get("first_name"), fields.get("last_name"))


def _read_rows(path: Path, id_column: str | None) -> tuple[RosterRow, dict[int, RosterRow]]:
    """Read the original headings by column key, and the people's rows by line number."""
    if path.is_file() and path.stat().st_size > MAX_ROSTER_BYTES:
        raise InputError(f"{path} is over {MAX_ROSTER_BYTES // 10**6} MB, too large for a roster")
    known_headings = {normalise_text(id_column or "id")}.union(
        *(column_keys.split() for column_keys in HEADINGS_BY_FIELD.values())
    )

    def score_header_row(row_cells: list[str]) -> int:
        is_student_row = any(map(EMAIL_PATTERN.fullmatch, row_cells))
        return (
            0
            if is_student_row
            else len(known_headings.intersection(map(normalise_text, row_cells)))
        )

    table = read_table(path, score_header_row, ROSTER_LIMITS, from_software=False)
    header = [_clean_cell(column.name) for column in table.columns]
    cells_by_line = {
        int(line_number): [_clean_cell(column.cells[row_index]) for column in table.columns]
        for row_index, line_number in enumerate(table.line_numbers)
    }
    cells_by_line = {
        line_number: row_cells
        for line_number, row_cells in cells_by_line.items()
        if any(row_cells) and row_cells != header
    }
    column_keys = _infer_column_keys(header, list(cells_by_line.values()))
    rows = {
        line_number: dict(zip(column_keys, row_cells, strict=True))
        for line_number, row_cells in cells_by_line.items()
    }
    rows = {
        line_number: row for line_number, row in rows.items() if not _is_canvas_non_student_row(row)
    }
    test_student_lines = [
        line_number
        for line_number, row in rows.items()
        if CANVAS_TEST_LOGIN_PATTERN.fullmatch(row.get("sisloginid", ""))
        and not row.get("sisuserid")
    ]
    if len(test_student_lines) == 1:  # several mean that the institution's own logins are hashes
        del rows[test_student_lines[0]]
    if not rows:
        raise InputError(f"{path} lists no students")
    return dict(zip(column_keys, header, strict=True)), rows


def _clean_cell(cell: str) -> str:
    text = "".join(filter(str.isprintable, " ".join(unicodedata.normalize("NFC", cell).split())))
    # An integer that was converted to a float, or that was quoted to prevent that.
    integer_match = re.fullmatch(r"""(\d+)\.0|'(\d+)|="(\d+)\"""", text)
    return "".join(integer_match.groups("")) if integer_match else text


def _infer_column_keys(header: list[str], rows: list[list[str]]) -> list[str]:
    """Return a key for each column. In any language, Moodle's lists start with a person's name."""
    column_keys = [normalise_text(heading) for heading in header]
    non_empty_cells_by_column = [list(filter(None, column)) for column in zip(*rows, strict=True)]

    def matches_column(column_index: int, pattern: re.Pattern[str]) -> bool:
        return bool(non_empty_cells_by_column[column_index]) and all(
            map(pattern.fullmatch, non_empty_cells_by_column[column_index])
        )

    def are_fields_missing(*fields: str) -> bool:
        return not any(
            column_key in HEADINGS_BY_FIELD[field].split()
            for field in fields
            for column_key in column_keys
        )

    email_column_indices = [
        column_index
        for column_index in range(len(non_empty_cells_by_column))
        if matches_column(column_index, EMAIL_PATTERN)
    ]
    if not email_column_indices or any(map(EMAIL_PATTERN.fullmatch, header)):
        return column_keys
    if (
        are_fields_missing("email")
        and column_keys[email_column_indices[-1]] not in HEADINGS_BY_FIELD["id"].split()
    ):
        column_keys[email_column_indices[-1]] = "email"
    if email_column_indices[0] < 2:
        return column_keys
    lacks_name_columns = are_fields_missing("name") and (
        are_fields_missing("first_name") or are_fields_missing("last_name")
    )
    if matches_column(0, MOODLE_PARTICIPANT_PATTERN):  # the grading worksheet
        column_keys[:2] = "identifier", "fullname"
    elif lacks_name_columns and not re.search(
        r"\d", "".join(non_empty_cells_by_column[0] + non_empty_cells_by_column[1])
    ):
        column_keys[:2] = "firstname", "lastname"
    return column_keys


def _is_canvas_non_student_row(row: RosterRow) -> bool:
    """Return whether ``row`` is Canvas's points row, posting-policy row or test student."""
    if "sisloginid" not in row:
        return False
    has_identifier = any(map(row.get, ("id", "sisuserid", "sisloginid")))
    return not has_identifier or get_name_tokens(_extract_fields(row)) == CANVAS_TEST_STUDENT


def _find_enrolled_id_column(
    rows: dict[int, RosterRow], enrolled_names: NameTokensById
) -> tuple[str, dict[int, str]]:
    """Find the column that contains the course's IDs, if any, and those IDs by line number."""
    student_ids_by_key = {make_id_key(student_id): student_id for student_id in enrolled_names} | {
        student_id: student_id for student_id in enrolled_names
    }
    name_tokens_by_line = {
        line_number: get_name_tokens(_extract_fields(row)) for line_number, row in rows.items()
    }

    def match_column(column_key: str) -> dict[int, str]:
        return {
            line_number: student_id
            for line_number, row in rows.items()
            if (
                student_id := student_ids_by_key.get(row[column_key])
                or student_ids_by_key.get(make_id_key(row[column_key]))
            )
            and are_names_compatible(name_tokens_by_line[line_number], enrolled_names[student_id])
        }

    first_row = next(iter(rows.values()))
    candidate_column_keys = [
        candidate_key
        for candidate_key in [*HEADINGS_BY_FIELD["id"].split(), *first_row]
        if candidate_key in first_row
    ]
    best_column_key = max(
        candidate_column_keys, key=lambda column_key: len(set(match_column(column_key).values()))
    )
    # A few scores or group numbers can equal an ID by chance.
    if 2 * len(set(match_column(best_column_key).values())) < max(
        min(len(rows), len(enrolled_names)), 1
    ):
        return "", {}
    return best_column_key, match_column(best_column_key)


def _choose_id_column(
    path: Path,
    headings_by_key: RosterRow,
    rows_by_line: dict[int, RosterRow],
    requested_heading: str,
) -> str:
    if requested_heading:
        columns = [
            name
            for name in headings_by_key
            if normalise_text(requested_heading) in (name, normalise_text(headings_by_key[name]))
        ]
    else:
        columns = [name for name in HEADINGS_BY_FIELD["id"].split() if name in headings_by_key]
    if not columns:
        raise InputError(
            f"{path} has no column headed {requested_heading or 'Student ID'!r}. "
            "Name the column of student IDs with --id-column"
        )
    filled_counts = {
        name: sum(bool(row[name]) for row in rows_by_line.values()) for name in columns
    }
    if not any(filled_counts.values()):
        raise InputError(f"{path}: the column of student IDs is empty")
    return next(name for name in columns if 2 * filled_counts[name] >= max(filled_counts.values()))


def _validate_id(student: str, location: str) -> None:
    if ROUNDED_ID_PATTERN.fullmatch(student):
        raise InputError(
            f"{location}: a spreadsheet has rounded the ID to {student}. Export it again"
        )
    if not SAFE_ID_PATTERN.fullmatch(student):
        raise InputError(
            f"{location}: the ID {student!r} may hold only letters and digits, with . @ ' + - _ "
            "between them"
        )


def _extract_fields(row: RosterRow) -> dict[str, str]:
    fields = {
        field: next((row[name] for name in accepted_headings.split() if row.get(name)), "")
        for field, accepted_headings in HEADINGS_BY_FIELD.items()
        if field != "id"
    }
    name = fields.pop("name")
    if fields["first_name"]:  # beside "Vorname" or "Prénom", a plain "Name" is the last name
        fields["last_name"] = fields["last_name"] or name
    elif not fields["last_name"]:
        if "," in name:
            last_name, _, first_name = name.partition(",")
        else:
            first_name, _, last_name = name.rpartition(" ")
        fields |= {"first_name": first_name.strip(), "last_name": last_name.strip()}
    if "sisloginid" in row:  # Canvas's heading for its user number is "ID"
        fields["lms_user_id"] = row.get("id", fields["lms_user_id"])
    if participant_match := MOODLE_PARTICIPANT_PATTERN.fullmatch(fields["lms_user_id"]):
        fields["lms_user_id"] = participant_match[1]
    return fields


def _get_identity_fields(student_fields: dict[str, str]) -> dict[str, str]:
    return {field: value for field, value in student_fields.items() if field != "Section"}
