import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import pkteach as pk

# Mixed ODE log-likelihoods from R's nlme 3.1.168, on data prepared independently of read_data.
STUDIES = [
    ("theophylline", "oral", 12, 120, -27.747946, "Boeckmann"),
    ("indometacin", "biexponential", 6, 66, 7.889204, "Kwan"),
    ("warfarin", "oral", 32, 247, -83.080178, "O'Reilly"),
]


@pytest.mark.parametrize(
    ("name", "mean", "subject_count", "sample_count", "loglik", "credit"), STUDIES
)
def test_a_study_loads_with_its_credit_and_agrees_with_nlme(
    name, mean, subject_count, sample_count, loglik, credit
):
    data = pk.data.load(name)
    uncensored_data = data.select(~data.censored)
    assert (uncensored_data.n_subjects, uncensored_data.n_observations) == (
        subject_count,
        sample_count,
    )
    assert credit in data.notes[0]
    assert "GPL" in data.notes[0]
    assert pk.fit(uncensored_data, "me_ode", mean=mean).loglik == pytest.approx(loglik, abs=1e-4)


def test_theophylline_in_nonmem_layout_equals_bundled_dataset(tmp_path):
    tidy_frame = pd.read_csv(pk.data.path("theophylline"))
    is_dose = tidy_frame.Time == 0
    event_columns = {
        "#ID": tidy_frame.Subject,
        "AMT": tidy_frame.Dose[is_dose],
        "TIME": tidy_frame.Time,
    }
    event_columns["DV"] = tidy_frame.conc[~is_dose]
    pd.DataFrame(event_columns).to_csv(tmp_path / "events.txt", sep="\t", na_rep=".", index=False)
    from_events, bundled_dataset = (
        pk.read_data(tmp_path / "events.txt"),
        pk.data.load("theophylline"),
    )
    for column in ("subject", "time", "y", "dose"):
        np.testing.assert_array_equal(
            getattr(from_events, column), getattr(bundled_dataset, column)
        )


def test_warfarin_has_four_censored_samples_all_before_24_hours():
    data = pk.data.load("warfarin")
    assert list(data.time[data.censored]) == [0.5] * 4
    assert data.limits == [0.6]
    assert not pk.data.load("warfarin", filter="time>=24").censored.any()


def test_the_studies_load_with_numpy_alone():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['pandas', 'scipy', 'bs4', 'matplotlib']))\n"
        "import pkteach as pk\n"
        "print(pk.data.load('warfarin', filter=['time>=24', 'sex=female']).n_subjects)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert process.stdout.strip() == "5", process.stderr


def test_unknown_study_error_lists_valid_names():
    with pytest.raises(pk.InputError, match="theophylline, indometacin, warfarin; got 'aspirin'"):
        pk.data.load("aspirin")
