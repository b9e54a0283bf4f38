"""The statistics and bands of the checks, against their definitions."""

import numpy as np
import pytest

import pkteach as pk
from pkteach.diagnostics import diagnose
from pkteach.diagnostics.check import Check
from pkteach.diagnostics.groups import Bins


def test_serial_statistic_is_lag_one_correlation():
    design = pk.Design([1, 2, 4, 8], 15)
    data = pk.simulate(design, pk.Variances(sigma2=0.05, r2=0.01), rng=1)
    diagnosis = diagnose(data, pk.fit(data, "ode", mean="linear"), replicates=39, rng=1)
    innovations_by_subject = diagnosis.residuals.innovations.reshape(15, 4)
    earlier_innovations, later_innovations = (
        innovations_by_subject[:, :-1].ravel(),
        innovations_by_subject[:, 1:].ravel(),
    )
    uncentred_correlation = (
        earlier_innovations
        @ later_innovations
        / np.linalg.norm(earlier_innovations)
        / np.linalg.norm(later_innovations)
    )
    assert diagnosis.checks["serial"].observed == pytest.approx([uncentred_correlation])


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_bins_do_not_depend_on_the_unit_of_time(unit):
    intervals = np.array([0.3 - 0.2, 0.2 - 0.1, 0.11, 0.4]) * unit
    assert Bins(intervals, max_bins=8).sizes.tolist() == [2, 1, 1]


def test_constant_statistic_is_matched_and_inside_band():
    check = Check(np.zeros(1), np.random.default_rng(0).normal(0, 1e-9, (99, 1)))
    assert check.matched
    assert check.pvalue == 1
    assert check.lower < 0 < check.upper
