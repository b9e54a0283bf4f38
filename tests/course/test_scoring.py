"""Scoring of ordinary nbgrader tests that report failure without raising."""

from pkteach.course.grading.execute import CellOutcome
from pkteach.course.grading.outputs import make_stream_output
from pkteach.course.grading.scoring import score_assertions


def test_stderr_fails_only_test_that_writes_to_it():
    stderr_outcome = CellOutcome([make_stream_output("wrong", "stderr")])
    assert score_assertions("t", "assert f() == 1", stderr_outcome, CellOutcome(), 2).score == 2
    cell_score = score_assertions(
        "t", "if f() != 1: sys.stderr.write('wrong')", stderr_outcome, CellOutcome(), 2
    )
    assert (cell_score.score, cell_score.attention) == (0, "test t wrote to stderr")


def test_suppressed_last_value_does_not_count_as_true():
    assert score_assertions("t", "f() == 1", CellOutcome(), CellOutcome(value="True"), 2).score == 0
