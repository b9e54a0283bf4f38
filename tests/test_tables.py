"""Monte Carlo estimates are formatted with their standard errors, and never as 0 ± 0."""

import re

import numpy as np
import pytest
from scipy import stats

import pkteach as pk
from pkteach.tables import BOUND_NOTE


@pytest.mark.parametrize("replicates", [1, 20, 100, 1000, 4000, 10_000, 10**6])
def test_proportions_of_zero_and_one_show_exact_binomial_bound(replicates):
    exact_bound = stats.binomtest(0, replicates, alternative="less").proportion_ci().high
    (upper_sign, upper_bound_text), (lower_sign, lower_bound_text) = (
        pk.format_share(proportion, replicates).split() for proportion in (0, 1)
    )
    assert (upper_sign, lower_sign) == ("<", ">")
    assert exact_bound - 1e-9 <= float(upper_bound_text) < 1.34 * exact_bound
    assert float(lower_bound_text) == pytest.approx(1 - float(upper_bound_text))


@pytest.mark.parametrize("replicates", [20, 1000, 10_000, 10**6])
@pytest.mark.parametrize("percent", [False, True])
def test_single_replicate_is_not_rounded_to_zero(replicates, percent):
    percent_factor = 100 if percent else 1
    for proportion in 1 / replicates, 1 - 1 / replicates:
        text = pk.format_share(proportion, replicates, percent=percent)
        displayed_proportion, displayed_standard_error = map(float, text.rstrip("%").split("±"))
        assert 0 < displayed_proportion < percent_factor
        assert displayed_standard_error > 0


def test_format_mean_standard_error_matches_scipy():
    values = np.random.default_rng(1).normal(3, 2, 400)
    assert pk.format_mean(values, places=4) == f"{values.mean():.4f} ± {stats.sem(values):.4f}"


def test_format_estimate_handles_zero_error_nan_and_negative_zero():
    assert pk.format_estimate(0.04, 0) == "0.04"
    assert pk.format_estimate(np.nan, np.nan) == pk.format_share(np.nan, 0) == "–"
    assert pk.format_estimate(-1e-9, 0.002) == "0.0000 ± 0.0020"


def test_study_tables_show_bounds_with_note():
    design, truth = pk.Design([1, 2, 4, 8], 200), pk.Variances(tau2=0.2, sigma2=0.05, r2=0.04)
    study = pk.selection_study(design, truth, replicates=100, rng=1)
    for table in study.table(), study.recovery_table():
        assert "< 0.030" in repr(table)
        assert BOUND_NOTE in repr(table)
        assert not re.search(r"± 0\.0+(?!\d)", repr(table))
    assert "bound" not in repr(pk.Table("Shares", ["", "share"], [["A", pk.format_share(0.5, 9)]]))


def test_titles_and_notes_wrap_to_terminal_width(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    table = pk.Table("A long title " * 9, ["a", "b"], [["x", 1.0]], ["A long note. " * 9])
    assert max(map(len, repr(table).splitlines())) <= 40


@pytest.mark.parametrize("columns", [40, 80, 200])
def test_wide_table_is_split_with_repeated_labels(monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    header = ["label", *(f"column-number-{column_index}" for column_index in range(7))]
    rows = [[label, *(f"{label}{column_index}" for column_index in range(7))] for label in "ab"]
    text = repr(pk.Table("Wide", header, rows)).removeprefix("Wide\n")
    cells_by_block = [
        [table_line.split() for table_line in block.splitlines()] for block in text.split("\n\n")
    ]
    assert max(map(len, text.splitlines())) <= columns
    assert (len(cells_by_block) == 1) == (columns == 200)
    for table_line, expected_cells in zip((0, 2, 3), (header, *rows), strict=True):
        assert {block[table_line][0] for block in cells_by_block} == {expected_cells[0]}
        assert [
            cell for block in cells_by_block for cell in block[table_line][1:]
        ] == expected_cells[1:]
