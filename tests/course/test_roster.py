import pandas as pd
import pytest

from pkteach.course.roster import read_roster
from pkteach.errors import InputError

BASIC_ROSTER = "Student ID,First name,Last name\n007,Student,Ünïcode\n008,Student,Two\n"


@pytest.fixture
def read_students(tmp_path):
    def read_students(content, column=None):
        path = tmp_path / "roster.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_roster(path, column).students

    return read_students


@pytest.mark.parametrize(
    "content",
    [
        BASIC_ROSTER,
        BASIC_ROSTER.encode("utf-8-sig"),
        BASIC_ROSTER.encode("cp1252"),
        BASIC_ROSTER.replace("007", "007.0"),
        BASIC_ROSTER.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + BASIC_ROSTER.replace(",", " ; ").replace("\n", "\r\n"),
        "Class list, by student ID\n\n" + BASIC_ROSTER + ",,\n",
        'NAME,student_id\n"Ünïcode, Student",007\nStudent Two,008\n',
        "First name,Surname,ID number,Email address\nStudent,Ünïcode,007,\nStudent,Two,008,\n",
        "Student,ID,SIS User ID,SIS Login ID,Section,quiz (9)\n,,,,,Manual Posting\n"
        '    Points Possible,,,,,15\n"Ünïcode, Student",1,007,a,A,\n"Two, Student",2,008,b,A,\n'
        '"Two, Student",2,008,b,B,\n"Student, Test",3,,f00,A,\n',
        "LastName,FirstName,ID,SIS User ID,SIS Login ID,Section\n    Points Possible,,,,,\n"
        "Ünïcode,Student,1,007,a,A\nTwo,Student,2,008,b,A\nStudent,Test,3,,f00,A\n",
        BASIC_ROSTER.replace("Student ID,First name,Last name", "Matrikelnummer,Vorname,Name"),
        BASIC_ROSTER.replace(
            "Student ID,First name,Last name", "Numéro d’identification,Prénom,Nom"
        ),
        BASIC_ROSTER.replace("007", "'007").replace("008", '"=""008"""'),
        BASIC_ROSTER + ",The,Teacher\n",
    ],
)
def test_roster_formats_parse_to_same_students(read_students, content):
    names = {
        student_id: (fields["first_name"], fields["last_name"])
        for student_id, fields in read_students(content).items()
    }
    assert names == {"007": ("Student", "Ünïcode"), "008": ("Student", "Two")}


def test_xlsx_roster_matches_csv(read_students, tmp_path):
    rows = [line.split(",") for line in BASIC_ROSTER.splitlines()]
    pd.DataFrame([["Class list", "", ""], *rows]).to_excel(
        tmp_path / "r.xlsx", header=False, index=False
    )
    assert read_roster(tmp_path / "r.xlsx").students == read_students(BASIC_ROSTER)


@pytest.mark.parametrize(
    "header",
    [
        "Vorname,Nachname,ID-Nummer,Institution,E-Mail-Adresse",
        "Prénom,Nom de famille,Numéro d'identification,Institution,Adresse de courriel",
        "Nombre,Apellido(s),Número de ID,Institución,Dirección de correo",
        "Etunimi,Sukunimi,Tunnistenumero,Laitos,Sähköpostiosoite",
        "Имя,Фамилия,Индивидуальный номер,Учреждение,Адрес электронной почты",
        "名,姓,IDナンバー,所属組織,メールアドレス",
    ],
)
def test_moodle_roster_parses_in_any_language(read_students, header):
    content = f"{header}\nStudent,O'One,007,X,o'one@example.org\nStudent,Two,008,X,2@example.org"
    expected = {"first_name": "Student", "last_name": "O'One", "email": "o'one@example.org"}
    assert expected.items() <= next(iter(read_students(content).values())).items()
    assert expected.items() <= read_students(content, header.split(",")[2])["007"].items()
    assert "o'one@example.org" in read_students(content, header.split(",")[4])


def test_translated_moodle_grading_worksheet_parses(read_students):
    content = "ID,Vollständiger Name,E-Mail-Adresse\nTeilnehmer/in57,Student One,1@example.org"
    student = read_students(content)["1@example.org"]
    assert (student["lms_user_id"], student["last_name"]) == ("57", "One")


def test_sparse_column_is_not_chosen_as_id(read_students):
    rows = [f"Student,{last_name},,{last_name}@example.org" for last_name in "abc"] + [
        "The,Teacher,9,t@example.org"
    ]
    assert "a@example.org" in read_students(
        "\n".join(["First name,Last name,ID number,Email", *rows])
    )


def test_rows_with_comment_prefixes_are_kept(read_students):
    assert list(read_students("Name,Student ID\n@student,1\n#student,2\n")) == ["1", "2"]


def test_id_column_argument_selects_column(read_students):
    assert list(read_students("Matrikel,Name\n12,Student One\n", "matrikel")) == ["12"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("Matrikel,Name\n12,Student One\n", "--id-column"),
        ("Student ID\n", "no students"),
        ("Student ID,Name\n,Student One\n", "IDs is empty"),
        (BASIC_ROSTER + "007,Student,Three\n", "lines 2 and 4"),
        (BASIC_ROSTER + "../x,Student,Three\n", "may hold only"),
        (BASIC_ROSTER + "1.23E+11,Student,Three\n", "rounded"),
        ("ID,Name\n1,One, Student\n", "more cells"),
        (b"PK\x03\x04\x14\0", "Save it as CSV"),
    ],
)
def test_invalid_roster_error_names_cause(read_students, content, message):
    with pytest.raises(InputError, match=message):
        read_students(content)
