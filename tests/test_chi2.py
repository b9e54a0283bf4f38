import numpy as np
import pytest
from scipy import stats

from pkteach import InputError
from pkteach.questions import chi2

DF = np.array([1, 2, 3, 8, 11, 199, 2999])[:, None]


def test_distribution_functions_match_scipy():
    tail_probabilities = np.array([0, 1e-30, 1e-8, 0.01, 0.05, 0.5, 0.8, 0.999, 1])
    chi2_quantiles = stats.chi2.isf(tail_probabilities, DF)
    np.testing.assert_allclose(chi2.isf(tail_probabilities, DF), chi2_quantiles, rtol=1e-8)
    np.testing.assert_allclose(
        chi2.sf(chi2_quantiles, DF), stats.chi2.sf(chi2_quantiles, DF), rtol=1e-9
    )
    np.testing.assert_allclose(
        chi2.cdf(chi2_quantiles, DF), stats.chi2.cdf(chi2_quantiles, DF), atol=1e-10
    )
    assert chi2.ppf(0.95, df=4) == pytest.approx(stats.chi2.ppf(0.95, df=4))


def test_out_of_range_values_match_scipy():
    assert chi2.sf(-1, 3) == 1
    assert isinstance(chi2.sf(1, 3), float)
    assert np.isnan(chi2.isf(1.5, 3))


@pytest.mark.parametrize("df", [0, 2.5, np.nan])
def test_invalid_degrees_of_freedom_are_rejected(df):
    with pytest.raises(InputError, match="whole number"):
        chi2.isf(0.05, df)
