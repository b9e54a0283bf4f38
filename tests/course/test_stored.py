"""Tests that course directories stored by earlier releases open. Never regenerate the zips."""

import csv
import json
import os
import shutil
import zipfile
from pathlib import Path

from pkteach.cli import main


def export_grade_rows():
    assert main(["course", "export"]) == 0
    with Path("export/grades.csv").open(encoding="utf-8-sig") as file:
        return [(row["student_id"], row["status"], row["score"]) for row in csv.DictReader(file)]


def test_format_1_exports_and_regrades_to_the_same_scores(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    # 18 autograded points, some for personal numbers typed as plain values, and 1 manual mark.
    expected = [("s1", "graded", "19"), ("s2", "absent", "")]
    assert export_grade_rows() == expected
    assert main(["course", "grade", "moments", "--student", "s1"]) == 0
    assert export_grade_rows() == expected
    assert "Say what clipping does." in Path("feedback/s1/moments/moments.html").read_text("utf-8")


def test_format_1_receipt_routes_feedback_and_ignores_older_file(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path / "course")
    monkeypatch.chdir(tmp_path / "course")
    receipt_path = Path("records/moments/s1/moments.receipt.json")
    receipt_text = receipt_path.read_text().replace("mine.ipynb", "s_7_90_mine.ipynb")
    receipt_path.write_text(receipt_text.replace('"attempt": 0', '"attempt": 90'))
    shutil.copy("release/moments/moments.ipynb", older_submission := tmp_path / "s_7_80_mine.ipynb")
    Path("../roster.csv").write_text("Student ID,Canvas ID\ns1,7")
    assert main(["course", "roster", "../roster.csv"]) == 0
    assert main(["course", "collect", "moments", str(older_submission)]) == 0
    assert export_grade_rows()[0] == ("s1", "graded", "19")
    with zipfile.ZipFile("export/moments-canvas-feedback.zip") as archive:
        assert archive.namelist() == ["s_7_90_feedback-moments.ipynb"]


def test_rewritten_receipts_keep_format_2_keys(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format-2.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    receipt_path = Path("records/quiz/002/quiz.receipt.json")
    expected_keys = json.loads(receipt_path.read_bytes()).keys()
    receipt_path.unlink()
    (archived_zip_path,) = Path("originals").glob("quiz/*/submissions.zip")
    assert main(["course", "collect", "quiz", str(archived_zip_path)]) == 0
    assert json.loads(receipt_path.read_bytes()).keys() == expected_keys


def test_format_2_preserves_instructor_choices_scale_and_workbook(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format-2.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    assert export_grade_rows() == [
        ("001", "graded", "14"),
        ("002", "unmarked", ""),
        ("003", "absent", ""),
    ]
    # 001's file was chosen over the one in this zip, and the workbook has a mark not yet read.
    (archived_zip_path,) = Path("originals").glob("quiz/*/submissions.zip")
    os.utime(archived_zip_path)
    assert main(["course", "collect", "quiz", str(archived_zip_path)]) == 0
    assert main(["course", "grade", "quiz", "--force"]) == 0
    assert main(["course", "marks", "quiz", "marking/quiz.xlsx"]) == 0
    assert export_grade_rows()[:2] == [("001", "graded", "14"), ("002", "graded", "12")]
    assert Path("export/quiz-moodle.csv").read_text().splitlines()[-1].endswith("002,80")
    assert Path("export/quiz-canvas-feedback.zip").exists()


def test_format_3_preserves_stamps_data_files_pictures_and_appeals(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format-3.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    # 001 has 2 autograded points and a mark of 3. 002's mark of 1 was raised to 2 on appeal.
    expected = [("001", "graded", "5"), ("002", "graded", "2")]
    assert export_grade_rows() == expected
    assert main(["course", "grade", "quiz", "--force"]) == 0
    assert main(["course", "marks", "quiz", "marking/quiz.xlsx", "--overwrite"]) == 0
    assert export_grade_rows() == expected
    assert "data:image/png" in Path("feedback/001/quiz/quiz.html").read_text("utf-8")
