import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

import pkteach as pk
from pkteach.cli import main
from pkteach.cli.study_setting import _override_fitted_curve

STUDY_ARGUMENTS = shlex.split(
    "study --subjects 12 --tau2 0.09 --sigma2 0.02 --r2 0.04 --replicates 200"
)
TIME_ARGUMENTS = ["--times", "0.5", "1", "2", "4"]
WARFARIN_ARGUMENTS = [str(pk.data.path("warfarin")), "--filter", "dvid=cp", "--filter", "time>=24"]


def test_printed_seed_reproduces_output(capsys):
    assert main([*STUDY_ARGUMENTS, *TIME_ARGUMENTS]) == 0
    first_output = capsys.readouterr().out
    seed = re.search(r"--seed\s+(\d+)", first_output)[1]
    assert main([*STUDY_ARGUMENTS, "--times", "0.5,1,2,4", "--seed", seed]) == 0
    assert capsys.readouterr().out == first_output
    assert pk.__version__ in first_output


def test_output_files_match_selection_study(tmp_path):
    csv_path, plot_path = tmp_path / "study.csv", tmp_path / "study.png"
    oral_options = ["--mean", "oral", "--kinetics", "ka=3", "--seed", "7"]
    assert (
        main(
            [
                *STUDY_ARGUMENTS,
                *TIME_ARGUMENTS,
                *oral_options,
                "--csv",
                str(csv_path),
                "--plot",
                str(plot_path),
            ]
        )
        == 0
    )
    design, truth = pk.Design([0.5, 1, 2, 4], 12), pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
    study = pk.selection_study(
        design, truth, curve=pk.Oral(ka=3), mean="oral", replicates=200, rng=7
    )
    rows = pd.read_csv(csv_path)
    np.testing.assert_allclose(rows.frequency, study.frequencies.ravel())
    np.testing.assert_allclose(rows.mcse, study.mcse.ravel())
    assert set(rows.seed) == {7}
    assert set(rows.version) == {pk.__version__}
    assert plot_path.read_bytes().startswith(b"\x89PNG")


def test_file_supplies_design_and_truth_unless_overridden(tmp_path):
    csv_path = tmp_path / "study.csv"
    arguments = [
        "study",
        *WARFARIN_ARGUMENTS,
        "--replicates",
        "20",
        "--seed",
        "1",
        "--csv",
        str(csv_path),
    ]
    assert main([*arguments, "--sigma2", "0.002"]) == 0
    rows = pd.read_csv(csv_path).groupby("generated_by").first()
    fits = pk.compare(pk.read_data(WARFARIN_ARGUMENTS[0], filter=WARFARIN_ARGUMENTS[2::2])).fits
    assert rows.sigma2.to_dict() == {"pop_ode": 0, "pop_sde": 0.002}
    assert rows.cv_cl["pop_ode"] == pytest.approx(fits["pop_sde"].population.cv_cl)
    assert main([*arguments, "--subjects", "40", "--tau2", "0.5"]) == 0
    rows = pd.read_csv(csv_path).groupby("generated_by").first()
    assert rows.tau2.to_dict() == {"ode": 0, "sde": 0, "me_ode": 0.5, "me_sde": 0.5}
    assert rows.sigma2["sde"] == pytest.approx(fits["sde"].variances.sigma2)
    assert rows.design["ode"].startswith("40 subjects")


def test_population_study_ranks_six_candidates(tmp_path):
    csv_path = tmp_path / "study.csv"
    truth = "--cv cl=0.4 --r2 0.01 --sigma2 0.02 --lloq 2 --subjects 12 --replicates 20 --seed 1"
    assert main(["study", *TIME_ARGUMENTS, *truth.split(), "--csv", str(csv_path)]) == 0
    population = pk.rivals.Population(cv_cl=0.4, sigma2=0.02, lloq=2)
    study = pk.selection_study(pk.Design([0.5, 1, 2, 4], 12), population, replicates=20, rng=1)
    assert study.frequencies.shape == (2, 6)
    np.testing.assert_allclose(pd.read_csv(csv_path).frequency, study.frequencies.ravel())


def test_output_path_equal_to_input_is_rejected(tmp_path, capsys):
    data_path = shutil.copy(pk.data.path("indometacin"), tmp_path)
    assert main(["study", data_path, "--csv", data_path]) == 1
    assert "would replace your data" in capsys.readouterr().err
    assert pk.read_data(data_path).n_observations == 66


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "or else --times"),
        (["--times", "0,5,1,2"], "decimal points"),
        (["--times", "1h", "2h"], "--times: “1h” is not a number"),
        (["--times", "1"], "distinct sampling times"),
        ([*TIME_ARGUMENTS, "--r2", "-1"], "cannot be negative"),
        ([*TIME_ARGUMENTS, "--kinetics", "ka=2"], "volume, k"),
        ([*TIME_ARGUMENTS, "--cv", "cl=0.4"], "leave out --tau2"),
    ],
)
def test_invalid_arguments_print_cause(capsys, arguments, message):
    assert main([*STUDY_ARGUMENTS, *arguments]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--replicates 0", "--replicates must be"),
        ("--seed -1", "--seed cannot be negative"),
        ("--times 1h", "is not a number"),
        ("--sigma2 -1", "cannot be negative"),
        ("--cv cl=30", "must be a ratio"),
        ("--kinetics speed=1", "--kinetics takes"),
        ("--population --subjects 900000", "at most 2,000,000 samples"),
    ],
)
def test_invalid_option_is_rejected_before_file_is_fitted(capsys, monkeypatch, arguments, message):
    monkeypatch.setattr(pk, "compare", lambda *_, **__: pytest.fail("fitted"))
    assert main(["study", str(pk.data.path("theophylline")), *arguments.split()]) == 1
    assert message in capsys.readouterr().err


def test_oversized_population_is_rejected_before_design_is_allocated(capsys, monkeypatch):
    monkeypatch.setattr(pk, "Design", lambda *_, **__: pytest.fail("allocated"))
    arguments = ["--population", "--subjects", "3000000", "--r2", "0.01"]
    assert main(["study", *TIME_ARGUMENTS, *arguments]) == 1
    assert "--subjects 500000 or fewer" in capsys.readouterr().err


def test_duration_option_simulates_infusion(tmp_path):
    csv_path = tmp_path / "study.csv"
    arguments = ["--duration", "2", "--kinetics", "cl=3", "--seed", "1", "--csv", str(csv_path)]
    assert main([*STUDY_ARGUMENTS, *TIME_ARGUMENTS, *arguments]) == 0
    assert pd.read_csv(csv_path).fit[0].startswith("infusion mean")


def test_kinetics_option_keeps_other_fitted_parameters():
    fit = pk.fit(pk.data.load("theophylline"), "pop_ode", mean="oral")
    curve = _override_fitted_curve(fit, ["ka=3"])
    assert curve.parameters == pytest.approx(fit.curve.parameters | {"ka": 3})


def test_kinetics_option_applies_to_fitted_curve_and_requires_doses(tmp_path, capsys):
    data = pk.data.load("theophylline")
    table = pd.DataFrame({"id": data.subject, "time": data.time, "conc": np.exp(data.y)})
    table.to_csv(tmp_path / "study.csv", index=False)
    command = ["study", str(tmp_path / "study.csv"), "--replicates", "2", "--kinetics", "ka=1"]
    assert main(command) == 1
    assert "--assume-dose" in capsys.readouterr().err
    assert main([*command, "--assume-dose", "100"]) == 0
