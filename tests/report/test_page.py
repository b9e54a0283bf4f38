import json
import re
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import pkteach as pk
from pkteach.cli import main
from pkteach.comparison.verdict import refit_on_subsample
from pkteach.model.variances import is_nested
from pkteach.report import population, render_report, sections

TRUTH = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)


def test_report_is_complete_self_contained_and_escapes_user_text(tmp_path, capsys):
    data = pk.simulate(pk.Design([0.5, 1, 2, 4, 8], 10), TRUTH, rng=1)
    frame = pd.DataFrame({"id": data.subject, "time": data.time, "dv": np.exp(data.y), "dose": 1})
    frame.loc[len(frame)] = [99, 1, 5, np.nan]
    frame["id"] = [f"<script>{subject}" for subject in frame["id"]]
    csv_path, report_path = tmp_path / "a&b $x.csv", tmp_path / "report.html"
    frame.to_csv(csv_path, index=False)
    assert main(["compare", str(csv_path), "--json", "--report", str(report_path)]) == 0
    assert json.loads(capsys.readouterr().out)["set_aside"]["no_dose"] == 1

    page = report_path.read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;99" in page
    assert "a&amp;b $x.csv" in page
    assert "1 from a subject with no dose" in page
    assert "Not available" not in page
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(links) > 5
    assert all(link.startswith("data:") for link in links)
    bootstrap_test = pk.bootstrap_lrt(
        pk.read_data(csv_path), null="me_ode", alternative="me_sde", rng=1
    )
    assert f"Mixed ODE against Mixed SDE</th><td>{bootstrap_test.pvalue:.3f}" in page


@pytest.mark.slow
def test_large_study_is_subsampled_and_verdict_reports_failed_diagnostics():
    correlated_errors_truth = pk.rivals.CorrelatedErrors(correlation=0.9)
    data = pk.simulate(pk.Design([0.5, 1, 2, 4, 8], 1000), correlated_errors_truth, rng=1)
    page = render_report(pk.compare(data), title="large", replicates=19)
    assert "Bootstrap tests (200 of the 1,000 subjects" in page
    assert "fails its diagnostics" in page.partition("What was read")[0]


def test_saturated_mean_is_refitted_on_subsample_with_fewer_times():
    data = pk.simulate(pk.Design([[1, 2, 4, 8]] * 398 + [[1, 3, 8], [2, 6, 7]]), TRUTH, rng=1)
    (fit,) = refit_on_subsample(pk.fit(data, "me_sde", mean="saturated"))
    assert fit.data.design.times.size < data.design.times.size
    assert fit.loglik == pytest.approx(pk.fit(fit.data, "me_sde", mean="saturated").loglik)


def test_population_report_has_parameters_and_only_population_test():
    design, truth = pk.Design([0.5, 1, 2, 4, 8, 24], 10), pk.rivals.Population(lloq=0.2)
    page = render_report(
        pk.compare(pk.simulate(design, truth, rng=1)), title="study", replicates=19
    )
    assert "half-life" in page
    for caption in "Individual fits", "Observed against", "Conditional weighted residuals":
        assert f"Plot: {caption}" in page
    assert "Shrinkage" in page
    assert "Where does the curve miss?" not in page
    upper_limit = re.search(r"limit of σ² is ([\d.e-]+)\.", page)[1]
    assert re.search(rf"σ²</th>(<td>[^<]*</td>){{2}}<td>{upper_limit}</td>", page)
    assert "Not available" not in page
    assert "Population ODE against Population SDE" in page
    assert "against Mixed SDE" not in page
    assert "Do not rely on these values" not in page


def test_misfitting_curve_is_located_and_gets_no_sigma2_interval_or_test():
    design = pk.Design([0.5, 1, 2, 4, 8, 12], 24)
    data = pk.simulate(design, pk.rivals.Population(), rng=1)
    shifted = pk.Dataset(subject=data.subject, time=data.time, y=data.y + 0.3 * (data.time == 4))
    result = pk.compare(shifted, mean="linear", population=True)
    assert "Do not rely on these values" in "".join(population.render_population_parameters(result))
    assert re.search(r"\d+% above [\w ]+ at t = 4\b", "".join(population.render_misfit(result)))
    assert "<table" not in "".join(sections.render_profile_intervals(result))
    assert "<table" not in "".join(sections.render_bootstrap_tests(result, 19, 1))


def test_interval_and_test_omit_outliers_that_verdict_omits():
    data = pk.simulate(pk.Design([0.5, 1, 2, 4, 8, 12], 16), pk.rivals.Population(), rng=1)
    y = data.y.copy()
    y[[5, 17]] += [1.5, -1.5]
    result = pk.compare(pk.Dataset(subject=data.subject, time=data.time, y=y))
    test = result.process_noise
    assert test.excluded
    intervals = "".join(sections.render_profile_intervals(result))
    assert f"σ²</th><td>{test.sigma2:.2g}</td><td>0</td><td>{test.upper_limit:.2g}<" in intervals
    tests = "".join(sections.render_bootstrap_tests(result, 19, 1))
    assert f"<td>{test.statistic:.2f}</td>" in tests
    assert test.excluded in intervals
    assert test.excluded in tests


def test_reported_pvalues_match_separate_bootstrap_tests():
    data = pk.simulate(pk.Design([0.5, 1, 2, 4, 8], 10), pk.Variances(tau2=0.005, r2=0.04), rng=2)
    comparison = pk.compare(data, mean="linear")
    table_html = "".join(sections.render_bootstrap_tests(comparison, 199, 1))
    reported_pvalues = dict(re.findall(r"([\w ]+ against [\w ]+)</th><td>([\d.]+)", table_html))
    nested_candidate_pairs = [
        candidate_pair
        for candidate_pair in permutations(pk.LABELS.keys() - {"me_slope"}, 2)
        if is_nested(*candidate_pair)
    ]
    expected = {
        f"{pk.LABELS[null]} against {pk.LABELS[alternative]}": pk.bootstrap_lrt(
            data, null=null, alternative=alternative, mean="linear", replicates=199, rng=1
        ).pvalue
        for null, alternative in nested_candidate_pairs
    }
    assert {
        candidate_pair: float(reported_pvalue)
        for candidate_pair, reported_pvalue in reported_pvalues.items()
    } == pytest.approx(expected)
    assert "1" in reported_pvalues.values()
    assert len(set(reported_pvalues.values())) > 3


@pytest.mark.parametrize(("criterion", "bic_unit"), [("bic", "subjects"), ("bic_obs", "samples")])
def test_ranking_states_bic_sample_size_unit(criterion, bic_unit):
    data = pk.simulate(pk.Design([1, 2, 4], 8), TRUTH, rng=1)
    comparison = pk.compare(data, mean="linear", criterion=criterion)
    text = "".join(sections.render_ranking(comparison))
    assert f"The ranking is by {pk.inference.CRITERIA[criterion]}" in text
    assert f"BIC counts {bic_unit}" in text
    assert f"<td>{getattr(comparison.fits['ode'], criterion):.2f}</td>" in text
