import json

import pytest

import pkteach as pk
from pkteach.cli import main

THEOPHYLLINE, WARFARIN = (str(pk.data.path(name)) for name in ("theophylline", "warfarin"))


def test_json_has_the_fits_and_accounts_for_every_row(capsys):
    assert main(["compare", THEOPHYLLINE, "--json"]) == 0
    json_output = json.loads(capsys.readouterr().out)
    assert (json_output["n_subjects"], json_output["n_observations"]) == (12, 120)
    assert (json_output["mean"], json_output["best"]) == ("transit", "pop_ode")
    assert sum(json_output["set_aside"].values()) == 132 - 120
    assert json_output["process_noise"]["pvalue"] == 1
    assert json_output["diagnostics"]["candidate"] == "pop_ode"
    clearance = json_output["fits"]["pop_ode"]["pk_parameters"]["cl"]
    assert clearance["lower"] < 0.04 < clearance["upper"]
    assert 20 < clearance["cv_percent"] < 30
    assert clearance["symbol"] == "CL/F"
    assert json_output["process_noise"]["sigma2"] == 0 < json_output["process_noise"]["upper_limit"]
    assert 0 <= json_output["population"]["shrinkage"]["cl"] < 0.3


def test_json_fit_on_oral_mean_matches_r(capsys):
    assert main(["compare", THEOPHYLLINE, "--mean", "oral", "--json"]) == 0
    fit = json.loads(capsys.readouterr().out)["fits"]["me_sde"]
    # From R's covBM.
    assert fit["loglik"] == pytest.approx(-24.645221, abs=1e-4)
    assert fit["aic"] == pytest.approx(61.290442, abs=1e-3)


@pytest.mark.parametrize("mean", ["auto", "oral", "saturated", "linear"])
def test_every_mean_ranks_six_candidates_with_the_same_verdict(capsys, mean):
    assert main(["compare", str(pk.data.path("indometacin")), "--mean", mean]) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert output.startswith("Verdict • No evidence of process noise")
    assert all(pk.LABELS[name] in output for name in pk.CANDIDATES + pk.POPULATION_CANDIDATES)


def test_theophylline_is_best_described_without_process_noise(capsys):
    assert main(["compare", THEOPHYLLINE]) == 0
    verdict, parameter_table_text = " ".join(capsys.readouterr().out.split()).split(
        "in the data's units"
    )
    assert "model without process noise (Population ODE) describes the data best" in verdict
    assert "its diagnostics" in verdict
    assert all(
        expected_text in parameter_table_text
        for expected_text in ("CL/F", "V/F", "mean transit time", "half-life", "27%")
    )


def test_options_are_passed_to_reader_and_fitter(capsys):
    options = "--mean LINEAR --method reml --known-r2 0.01 --random-slope --criterion bic"
    filters = ["--filter", "dvid=cp", "--filter", "time>=24"]
    assert main(["compare", WARFARIN, *filters, *options.split()]) == 0
    output = capsys.readouterr().out
    assert "188 samples; linear mean, REML, r² known to be 0.01" in output
    assert "Random slope" in output
    assert "Chosen by BIC" in output
    assert "32 dose rows" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([WARFARIN], "--filter dvid=cp"),
        (["absent.csv"], "no file absent.csv"),
        ([THEOPHYLLINE, "--value", "level"], "no column 'level'"),
        ([THEOPHYLLINE, "--mean", "oral", "--method", "reml"], "REML needs"),
        ([THEOPHYLLINE, "--report", "absent/report.html"], "no directory absent"),
        ([THEOPHYLLINE, "--report", "report.pdf"], "must end in .html"),
        ([THEOPHYLLINE, "--replicates", "5"], "--replicates must be from 19"),
        ([THEOPHYLLINE, "--seed", "-1"], "--seed cannot be negative"),
        ([THEOPHYLLINE, "--mean", "infusion"], "duration"),
    ],
)
def test_invalid_arguments_print_cause_and_exit_before_fitting(
    capsys, monkeypatch, arguments, message
):
    monkeypatch.setattr(pk, "compare", lambda *_, **__: pytest.fail("fitted"))
    assert main(["compare", *arguments]) == 1
    output = capsys.readouterr()
    assert message in output.err
    assert not output.out


def test_json_reports_displayed_population_fit_under_misspecified_mean(capsys):
    assert main(["compare", THEOPHYLLINE, "--mean", "linear", "--json"]) == 0
    json_output = json.loads(capsys.readouterr().out)
    assert (json_output["population"]["mean"], json_output["fits"]["pop_ode"]["mean"]) == (
        "transit",
        "linear",
    )
    assert json_output["population"]["pk_parameters"]["v"]["estimate"] == pytest.approx(
        0.48, abs=0.01
    )


def test_interrupt_during_diagnostics_writes_no_report(tmp_path, monkeypatch):
    def interrupt(winner):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr("pkteach.comparison.result.diagnose_winner", interrupt)
    assert main(["compare", THEOPHYLLINE, "--report", str(tmp_path / "report.html")]) == 130
    assert not (tmp_path / "report.html").exists()
