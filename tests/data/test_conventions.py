"""Each format's conventions are applied or rejected by name, and every suggested remedy works."""

import argparse
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pkteach as pk
from pkteach.cli import main, options
from pkteach.data import conventions

FILES = Path(__file__).with_name("files")
TIMES = [0.5, 1, 2, 4, 8, 12]
DOSES = np.array([25.0, 400, 100, 50, 200, 25, 400, 100])


def simulate_study():
    """Simulate eight subjects after a bolus. Every table below contains these samples."""
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"ID": np.repeat(np.arange(1, 9), 6), "TIME": TIMES * 8})
    table["DOSE"] = np.repeat(DOSES, 6)
    log_scale_deviations = np.repeat(rng.normal(0, 0.2, 8), 6) + rng.normal(0, 0.05, 48)
    table["DV"] = (table.DOSE / 10 * np.exp(-0.2 * table.TIME + log_scale_deviations)).round(4)
    return table


TIDY = simulate_study()
WITHOUT_DOSE = TIDY.drop(columns="DOSE")
SAMPLES = WITHOUT_DOSE.assign(AMT=0.0, EVID=0)
DOSE_ROWS = pd.DataFrame(
    {"ID": np.arange(1, 9), "TIME": 0.0, "DV": np.nan, "AMT": DOSES, "EVID": 1}
)


def stack_by_subject(*parts):
    """Concatenate ``parts``, and sort stably by subject."""
    return pd.concat(parts, ignore_index=True).sort_values("ID", kind="stable")


def shift_times(part, hours, **changes):
    return part.assign(TIME=part.TIME + hours, **changes)


def scale_values(part=SAMPLES, **changes):
    """Return ``part`` with values of another analyte, and with ``changes`` assigned."""
    return part.assign(DV=part.DV * 7, **changes)


EVENTS = stack_by_subject(DOSE_ROWS, SAMPLES)
TIMESTAMPS = pd.Timestamp("2024-02-29 20:15") + pd.to_timedelta(EVENTS.TIME, unit="h")
CLOCK_TIME_EVENTS = EVENTS.assign(TIME=TIMESTAMPS.dt.strftime("%H:%M"))


def make_sdtm_table(**changes):
    sdtm_column_renames = {"ID": "USUBJID", "DV": "PCSTRESN", "DOSE": "EXDOSE"}
    table = TIDY.rename(columns=sdtm_column_renames).assign(
        PCORRES=TIDY.DV * 1000, PCSTRESC=TIDY.DV
    )
    table = table.assign(PCORRESU=["ng/mL", "ug/L"] * 24, PCSTRESU="ug/mL", PCSPEC="PLASMA")
    return table.assign(**changes).drop(columns="TIME")


def make_adpc_table(*parts):
    table = stack_by_subject(DOSE_ROWS.assign(DV=DOSES), SAMPLES, *parts)
    is_dose = table.pop("EVID") == 1
    table = table.assign(DOSEA=DOSES[table.ID - 1], AVALU=np.where(is_dose, "mg", "ug/mL"))
    table = table.assign(PARAMCD=np.where(is_dose, "DOSE", "DRUG"), ANL01FL="Y").drop(columns="AMT")
    return table.rename(columns={"ID": "USUBJID", "TIME": "AFRLT", "DV": "AVAL"})


def append_summary_rows(*labels):
    rows = pd.DataFrame(
        [(label, t, 3.0) for label in labels for t in TIMES], columns=WITHOUT_DOSE.columns
    )
    return pd.concat([TIDY, rows])


def assign_repeated_ids(table):
    return table.assign(ID=(table.ID - 1) % 4 + 1)


ACCEPTED_TABLES = {
    "rxode2 bolus": EVENTS.assign(EVID=EVENTS.EVID * 201),
    "rxode2 infusion": stack_by_subject(
        DOSE_ROWS.assign(EVID=10101, AMT=DOSES * 4),
        shift_times(DOSE_ROWS, 0.25, EVID=10101, AMT=-DOSES * 4),
        SAMPLES,
    ),
    "rxode2 modelled duration": stack_by_subject(
        DOSE_ROWS.assign(EVID=80101), DOSE_ROWS.assign(EVID=60101), SAMPLES
    ),
    "events in words": EVENTS.assign(EVID=EVENTS.EVID.map({0: "obs", 1: "dose"})),
    "reset before the dose": stack_by_subject(
        DOSE_ROWS.assign(EVID=3, AMT=0), DOSE_ROWS.assign(EVID=4), SAMPLES
    ),
    "dose after the samples": stack_by_subject(EVENTS, shift_times(DOSE_ROWS, 24)),
    "dose of nothing": stack_by_subject(EVENTS, shift_times(DOSE_ROWS, 3, AMT=0)),
    "further doses after the samples": EVENTS.assign(ADDL=EVENTS.EVID * 3, II=EVENTS.EVID * 12),
    "SS that is no code": EVENTS.assign(SS=99, II=0),
    "infusion in parts": stack_by_subject(
        *(shift_times(DOSE_ROWS, h, AMT=DOSES / 4, DUR=0.1) for h in (0, 0.1, 0.2, 0.3)), SAMPLES
    ),
    "doses above the samples": pd.concat([DOSE_ROWS, SAMPLES]),
    "sorted by time": EVENTS.sort_values("TIME"),
    "pasted twice": pd.concat([EVENTS, EVENTS]),
    "Pmetrics": stack_by_subject(EVENTS, shift_times(SAMPLES, 0.1, DV=-99))
    .rename(columns={"AMT": "DOSE", "DV": "OUT"})
    .assign(DUR=0, INPUT=1, OUTEQ=1, C0=0.02),
    "dose with its unit": TIDY.assign(DOSE=[f"{dose:g} mg" for dose in TIDY.DOSE]),
    "ISO dates": CLOCK_TIME_EVENTS.assign(DATE=TIMESTAMPS.dt.strftime("%Y-%m-%d")),
    "month first": CLOCK_TIME_EVENTS.assign(DATE=TIMESTAMPS.dt.strftime("%m/%d/%y")),
    "day first": CLOCK_TIME_EVENTS.assign(DAT1=TIMESTAMPS.dt.strftime("%d-%m-%Y")),
    "plainly day first": CLOCK_TIME_EVENTS.assign(Date=TIMESTAMPS.dt.strftime("%d.%m.%Y")),
    "SAS dates": CLOCK_TIME_EVENTS.assign(DATE=TIMESTAMPS.dt.strftime("%d%b%Y").str.upper()),
    "spreadsheet dates": CLOCK_TIME_EVENTS.assign(Date=TIMESTAMPS.dt.normalize()),
    "dates and times in one": EVENTS.assign(TIME=TIMESTAMPS),
    "days and times of day": EVENTS.assign(
        Day=1 + (EVENTS.TIME >= 4), TIME=(EVENTS.TIME + 20) % 24
    ),
    "one day's clock": EVENTS.assign(TIME=(TIMESTAMPS - pd.Timedelta("12h")).dt.strftime("%H:%M")),
    "dates beside long times": shift_times(EVENTS, 100, Date=TIMESTAMPS.dt.date),
    "ISO durations": make_sdtm_table(
        PCELTM=["PT30M", "PT1H", "PT120M", "PT4H", "PT7H60M", "P0DT12H"] * 8
    ),
    "SDTM's planned times": make_sdtm_table(
        PCTPTNUM=TIDY.TIME, PCTPT=[f"{t}h Post-dose" for t in TIDY.TIME]
    ),
    "ADPC": make_adpc_table(shift_times(SAMPLES, 0.1, DTYPE="COPY"), scale_values(NCAXFL="Y")),
    "ADPPK": stack_by_subject(EVENTS.assign(EXCLF=0), scale_values(EXCLF=3))
    .rename(columns={"ID": "USUBJID", "TIME": "AFRLT"})
    .assign(AVAL=lambda t: t.DV, USUBJIDN=lambda t: t.USUBJID, BLQFL="N", ALLOQ=0.01),
    "exclusion with a reason": stack_by_subject(EVENTS, scale_values(exclude="haemolysed")),
    "a typo in an excluded row": stack_by_subject(EVENTS, SAMPLES.assign(DV="4..2", IGNORE="Y")),
    "one unit spelled two ways": TIDY.assign(Unit=["µg/mL", "ug/ml", ""] * 16),
    "summaries": append_summary_rows("Mean", "SD", "CV%", "Geometric Mean", "n", "Grand Total"),
    "a total in German": pd.concat([TIDY, TIDY.sum().to_frame().T.assign(ID="Summe")]),
    "a mean with no name": pd.concat([TIDY, TIDY.mean().to_frame().T.assign(ID="")]),
    "summaries under each subject": stack_by_subject(TIDY, TIDY[::6].assign(TIME="AUC")),
    "repeated header": pd.concat(
        [TIDY[:6], pd.DataFrame([TIDY.columns], columns=TIDY.columns), TIDY[6:]]
    ),
    "reused IDs": assign_repeated_ids(EVENTS),
    "reused IDs without dose rows": assign_repeated_ids(TIDY),
    "reused IDs in two studies": assign_repeated_ids(EVENTS.assign(STUDY=(EVENTS.ID > 4) + 1)),
    "covariates": TIDY.assign(WT=60 + TIDY.ID, SEX=TIDY.ID % 2, Plate=[1, 2] * 24, Group=TIDY.DOSE),
    "summaries in other words": append_summary_rows(
        "Std. Dev.", "All subjects", "Mean±SD", "Standard error"
    ),
    "one unit under two names": TIDY.assign(Unit=np.where(TIDY.ID > 4, "ng/mL", "µg/L")),
    "covariates that look like units": TIDY.assign(
        CYP2D6=np.where(TIDY.ID > 4, "PM", "NM"), Care_unit=np.where(TIDY.ID > 2, "ICU", "Ward")
    ),
    "Child-Pugh score and row number": TIDY.assign(CP=TIDY.ID % 3, Obs=range(48)),
    "two names for each subject": TIDY.assign(USUBJID=[f"S-{9 - i}" for i in TIDY.ID]),
    "heart rate": TIDY.rename(columns={"TIME": "NTIME"}).assign(HR=range(50, 98)),
    "visits in order": TIDY.assign(VISIT=np.where(TIDY.TIME < 8, "Day 1", "Day 2")),
}


def has_expected_samples(data, compare_doses=True):
    """Return whether the samples equal those of ``TIDY``, ignoring the subject IDs."""
    actual = np.c_[np.exp(data.y), data.time, data.dose if compare_doses else data.time]
    expected = TIDY[["DV", "TIME", "DOSE" if compare_doses else "TIME"]].to_numpy()
    is_equal = actual.shape == expected.shape and np.allclose(
        np.sort(actual, 0), np.sort(expected, 0)
    )
    return is_equal and data.n_subjects == 8


@pytest.fixture
def save_csv(tmp_path):
    def save_csv(table):
        table.to_csv(tmp_path / "study.csv", index=False, na_rep=".")
        return tmp_path / "study.csv"

    return save_csv


@pytest.mark.parametrize("name", ACCEPTED_TABLES)
def test_convention_is_applied_to_file_and_dataframe(save_csv, name):
    table = ACCEPTED_TABLES[name]
    for source in (table, save_csv(table)):
        data = pk.read_data(source)
        assert has_expected_samples(data)
        assert data.notes[0].startswith(f"Read {len(table)} rows")


SECOND_DOSE_EVENTS = shift_times(stack_by_subject(DOSE_ROWS, scale_values()), 24)
STAGGERED = stack_by_subject(EVENTS, SECOND_DOSE_EVENTS).pipe(lambda t: shift_times(t, 30 * t.ID))
NEW_SUBJECT_EVENTS = EVENTS.assign(ID=EVENTS.ID + 8)
LOG_VALUES = TIDY.assign(DV=np.log(TIDY.DV))

# Tables by the pattern of their error message. The first remedy must recover the study.
REJECTED_TABLES = {
    "repeated doses.*'TIME<=24'": stack_by_subject(EVENTS, SECOND_DOSE_EVENTS),
    "repeated doses.*'TIME<=13'": stack_by_subject(
        DOSE_ROWS.assign(ADDL=2, II=13), SAMPLES, shift_times(scale_values(), 13)
    ),
    "repeated doses.*'TIME<24'": stack_by_subject(
        EVENTS,
        SECOND_DOSE_EVENTS[SECOND_DOSE_EVENTS.EVID == 1],
        scale_values(SAMPLES[::6], TIME=24),
    ),
    "repeated doses.*--first-dose": STAGGERED,
    "repeated doses.*filter VISI=3": stack_by_subject(
        EVENTS.assign(VISI=3), scale_values(EVENTS, VISI=8)
    ),
    "repeated doses.*filter Period=A": pd.concat(
        [EVENTS.assign(Period="A"), scale_values(EVENTS, Period="B")]
    ),
    "repeated doses.* use --first-dose": stack_by_subject(
        EVENTS, scale_values(EVENTS, EVID=EVENTS.EVID * 4)
    ),
    "repeated doses.*'AFRLT<=24'": make_adpc_table(
        shift_times(DOSE_ROWS, 24), shift_times(scale_values(), 24)
    ),
    "after a reset.*'TIME<=24'": stack_by_subject(
        EVENTS, shift_times(DOSE_ROWS, 24, EVID=5), shift_times(scale_values(), 24)
    ),
    "after a reset.*--first-dose": stack_by_subject(
        EVENTS, DOSE_ROWS.assign(EVID=3, AMT=0), scale_values()
    ),
    "steady state .see SS.*ID!=9,10": stack_by_subject(
        EVENTS, NEW_SUBJECT_EVENTS.assign(SS=NEW_SUBJECT_EVENTS.EVID, II=12)
    ),
    "steady state .see ADDL": stack_by_subject(
        EVENTS, NEW_SUBJECT_EVENTS.assign(ADDL=-NEW_SUBJECT_EVENTS.EVID, II=12)
    ),
    "steady state .see EVID": stack_by_subject(
        EVENTS, NEW_SUBJECT_EVENTS.assign(EVID=NEW_SUBJECT_EVENTS.EVID * 110)
    ),
    "steady state.*--first-dose": stack_by_subject(TIDY.assign(SS=0), scale_values(TIDY, SS=1)),
    "'lost' in the column DV": stack_by_subject(TIDY, shift_times(TIDY[:2], 1, DV="lost")),
    "nothing in the column TIME": stack_by_subject(TIDY, TIDY[:2].assign(TIME=np.nan)),
    "2 endpoints: OUTEQ": stack_by_subject(
        EVENTS.assign(OUTEQ=2), shift_times(scale_values(OUTEQ=13), 0.1)
    ),
    "2 endpoints.*and end the study": stack_by_subject(
        EVENTS.assign(DVID=1), scale_values(DVID=2), SECOND_DOSE_EVENTS.assign(DVID=1)
    ),
    "2 specimens: Source": stack_by_subject(
        TIDY.assign(Source="serum"), shift_times(scale_values(TIDY, Source="CSF"), 1)
    ),
    "2 specimens: PCSPEC": pd.concat(
        [
            make_sdtm_table(PCTPT=[f"{t} h" for t in TIDY.TIME]),
            make_sdtm_table(PCTPT="0-6h Post-dose", PCSPEC="URINE"),
        ]
    ),
    "2 units: X": stack_by_subject(TIDY.assign(X="mg/L"), TIDY[:6].assign(ID=9, X="ng/mL")),
    "2 units: TIMEUNIT": stack_by_subject(
        TIDY.assign(TIMEUNIT="h"), TIDY[:6].assign(ID=9, TIMEUNIT="min")
    ),
    "different units: DOSEU": stack_by_subject(
        DOSE_ROWS.assign(DOSEU="mg"), SAMPLES, NEW_SUBJECT_EVENTS[:7].assign(DOSEU=["g"] + [""] * 6)
    ),
    "different routes: ADM": stack_by_subject(
        DOSE_ROWS.assign(ADM=1), SAMPLES, NEW_SUBJECT_EVENTS[:7].assign(ADM=[2] + [None] * 6)
    ),
    "different routes: Route": stack_by_subject(
        TIDY.assign(Route="IV"), TIDY[:6].assign(ID=9, Route="PO")
    ),
    "2 occasions within a subject: TRT.*Period=1": stack_by_subject(
        TIDY.assign(TRT=TIDY.ID % 2, Period=1),
        shift_times(scale_values(TIDY, TRT=1 - TIDY.ID % 2, Period=2), 168),
    ),
    "KIND may mark": stack_by_subject(
        TIDY.assign(KIND=1), shift_times(scale_values(TIDY, KIND=2), 0.1)
    ),
    "SET may mark": pd.concat([TIDY.assign(SET=1), scale_values(TIDY, SET=2)]),
    "FLAG may mark": stack_by_subject(TIDY.assign(FLAG=0), shift_times(TIDY[:3], 0.1, FLAG=10)),
    "ANL02FL may mark": stack_by_subject(TIDY.assign(ANL02FL="Y"), shift_times(TIDY[:3], 0.1)),
    "start again with each Visit": stack_by_subject(
        TIDY.assign(Visit=np.where(TIDY.TIME < 8, 1, 2)),
        shift_times(scale_values(TIDY, Visit=8), 0.1),
    ),
    "each VISIT.*'VISIT=Day 1,Day 2'": stack_by_subject(
        scale_values(TIDY[::6], VISIT="Day 15"),
        TIDY.assign(VISIT=np.where(TIDY.TIME < 8, "Day 1", "Day 2")),
        scale_values(TIDY, VISIT="Day 10"),
    ),
    "differ from TAD.*--time TAD": shift_times(TIDY.assign(TAD=TIDY.TIME), 8),
    "differ from TAD.*filter": stack_by_subject(
        TIDY.assign(TAD=TIDY.TIME), shift_times(TIDY.assign(TAD=TIDY.TIME), 24)
    ),
    "DATE, TIME may be the time of day": TIDY.assign(DATE=1 + (TIDY.TIME > 8), SEX=1).pipe(
        lambda t: t.assign(DATE=t.DATE + (t.ID % 2) * (t.TIME == 8))
    ),
    "PCTPTNUM seems to number": make_sdtm_table(
        PCTPTNUM=[1, 2, 3, 4, 5, 6] * 8, PCTPT=[f"{t} hr" for t in TIDY.TIME]
    ),
    "comes back in a new block": assign_repeated_ids(TIDY).rename(columns={"DV": "Conc"}),
    "DOSEP looks like one": TIDY.rename(columns={"DOSE": "DOSEP"}),
    "Dose level looks like one": TIDY.rename(columns={"DOSE": "Dose level"}),
    "LVL looks like one": TIDY.rename(columns={"DOSE": "LVL"}),
    "D looks like one": EVENTS.rename(columns={"AMT": "D"}),
    "ARM looks like one": WITHOUT_DOSE.assign(ARM=[f"AB123 {dose:g}mg Q2W" for dose in TIDY.DOSE]),
    "ID, Subject could each.*--subject Subject": TIDY.assign(ID=range(48), Subject=TIDY.ID),
    "DV, CONC could each": TIDY.assign(CONC=TIDY.DV * 1000),
    "hold logs: they go": LOG_VALUES,
    "hold logs: its name": LOG_VALUES.rename(columns={"DV": "LNDV"}),
    "hold logs: its name or unit": LOG_VALUES.assign(UNIT="ln(mg/L)"),
    "between quantified samples": stack_by_subject(
        TIDY, shift_times(TIDY[TIDY.TIME < 12], 0.1, DV=0)
    ),
    "'0.0' in the column DV, between": stack_by_subject(TIDY, TIDY[6:7].assign(TIME=3, DV=0)),
    "'-1.0' in the column DV, between": stack_by_subject(TIDY, TIDY[6:7].assign(TIME=3, DV=-1)),
    "'ND' in the column DV, between": stack_by_subject(TIDY, TIDY[6:7].assign(TIME=3, DV="ND")),
    "'9999.0' in the column DV, far above": stack_by_subject(
        TIDY, TIDY[:1].assign(TIME=3, DV=9999)
    ),
    "Censored marks values as high": TIDY.assign(Censored=(TIDY.ID > 6) * 1),
    "'Mittelwert' .* may be a summary": append_summary_rows("Mittelwert").fillna({"DOSE": 100}),
    "2 specimens: Origin": stack_by_subject(
        TIDY.assign(Origin="plasma"), TIDY[:6].assign(ID=9, Origin="brain")
    ),
    "Note may mark.*Note!=tube broke: exclude": stack_by_subject(
        TIDY.assign(Note=["", "late"] * 24), shift_times(TIDY[:1], 0.1, Note="tube broke: exclude")
    ),
    "start again with each Day": stack_by_subject(
        TIDY.assign(Day=1), TIDY[::6].assign(Day=2, TIME=0)
    ),
    "no column of concentrations.*from Drug, use --value Drug [^.]*$": TIDY.assign(
        WT=60 + TIDY.ID, Row=range(48), Visit=1 + (TIDY.TIME > 4)
    ).rename(columns={"DV": "Drug"}),
    "no column of times.*--time Day": TIDY.rename(columns={"TIME": "Day"}),
    "no column of subjects.*--subject Who --time When --value What [^.]*$": TIDY.rename(
        columns={"ID": "Who", "TIME": "When", "DV": "What"}
    ),
    "Obs only numbers the rows.*--value Drug": TIDY.assign(Obs=range(48)).rename(
        columns={"DV": "Drug"}
    ),
    "the logs of AVAL": TIDY.assign(AVAL=TIDY.DV, DV=np.log10(TIDY.DV)),
}


def apply_suggested_remedies(path):
    """Return the error message and each remedy's dataset, checking its CLI and Python forms."""
    with pytest.raises(pk.InputError) as error_info:
        pk.read_data(path)
    parser = argparse.ArgumentParser()
    parser.set_defaults(file=path, mean="auto")
    options.add_reading_options(parser)
    message, remedied_datasets = str(error_info.value), []
    remedies = re.findall(r"use (--.*?) \(in Python, (.*?)\)(?:\. |$)", message)
    assert len(remedies) == message.count("(in Python")
    for cli_arguments, keywords in remedies:
        remedied_datasets.append(options.read_file(parser.parse_args(shlex.split(cli_arguments))))
        python_result = eval(f"pk.read_data(path, {keywords})", {"pk": pk, "path": path})
        np.testing.assert_array_equal(python_result.y, remedied_datasets[-1].y)
    return message, remedied_datasets


@pytest.mark.parametrize("cause", REJECTED_TABLES)
def test_error_names_cause_and_every_remedy_succeeds(save_csv, cause):
    message, remedied_datasets = apply_suggested_remedies(save_csv(REJECTED_TABLES[cause]))
    assert re.search(cause, message)
    assert any(
        map(
            has_expected_samples,
            remedied_datasets[:1] if "--first-dose" not in cause else remedied_datasets,
        )
    )


@pytest.mark.parametrize(
    ("name", "cause", "sample_count"),
    [
        ("reset", "reset.*--filter", 36),
        ("urine_matrix", "MATRIX=PLASMA", 48),
        ("urine_pcspec", "PCSPEC=PLASMA", 48),
        ("mixed_units", "2 units: UNIT", 24),
        ("occ_hint", "--filter OCC=1", 48),
    ],
)
def test_mixed_file_is_rejected_with_a_remedy(name, cause, sample_count):
    message, remedied_datasets = apply_suggested_remedies(FILES / f"{name}.csv")
    assert re.search(cause, message)
    assert {data.n_observations for data in remedied_datasets} == {sample_count}


def test_unknown_column_error_suggests_valid_columns():
    with pytest.raises(pk.InputError, match=r"no column 'Dve' .* use --value DV [^.]*$"):
        pk.read_data(TIDY, value="Dve")


def test_wide_table_error_suggests_no_column(save_csv):
    wide_table = TIDY.pivot(index="TIME", columns="ID", values="DV").add_prefix("S").reset_index()
    message, remedied_datasets = apply_suggested_remedies(save_csv(wide_table))
    assert "one row for each sample" in message
    assert not remedied_datasets


def test_no_remedy_is_offered_if_none_works():
    message, remedied_datasets = apply_suggested_remedies(FILES / "addl_minus1.csv")
    assert "steady state (see ADDL" in message
    assert "--" not in message
    assert not remedied_datasets


@pytest.mark.parametrize(
    ("name", "subject_count", "sample_count", "set_aside"),
    [
        ("evid101", 8, 48, {"dose_rows": 8}),
        ("ss99", 8, 48, {"dose_rows": 8}),
        ("split_infusion", 8, 48, {"dose_rows": 8}),
        ("excluded", 6, 30, {"dose_rows": 6, "excluded": 6}),
        ("reused_ids", 6, 36, {"dose_rows": 6}),
        ("total_row", 6, 36, {"summaries": 1}),
    ],
)
def test_file_has_expected_subject_sample_and_exclusion_counts(
    name, subject_count, sample_count, set_aside
):
    data = pk.read_data(FILES / f"{name}.csv")
    assert (data.n_subjects, data.n_observations) == (subject_count, sample_count)
    assert {
        cause: excluded_count for cause, excluded_count in data.set_aside.items() if excluded_count
    } == set_aside


@pytest.mark.parametrize(("name", "tau2"), [("evid101", 0.024), ("dosea", 0.014)])
def test_doses_are_not_mistaken_for_variation_between_subjects(name, tau2):
    fit = pk.fit(pk.read_data(FILES / f"{name}.csv"), "me_ode", mean="linear")
    assert fit.variances.tau2 == pytest.approx(tau2, abs=1e-3)


def test_with_a_date_the_time_is_the_time_of_day():
    assert set(pk.read_data(FILES / "date_and_time.csv").time) == {1, 4, 24.5, 48.25}
    data = pk.read_data(FILES / "date_and_time.csv", filter="time<=25")
    assert set(data.time) == {1, 4, 24.5}


@pytest.mark.parametrize(
    ("cause", "table"),
    [
        (
            "day or the month first",
            CLOCK_TIME_EVENTS.assign(
                DATE=(TIMESTAMPS + pd.Timedelta("3D")).dt.strftime("%d/%m/%Y")
            ),
        ),
        ("If a day has passed", CLOCK_TIME_EVENTS),
        ("no dose row says when", CLOCK_TIME_EVENTS[CLOCK_TIME_EVENTS.EVID == 0]),
        ("other times have no unit", TIDY.assign(TIME=["30 min", 1, 2, 4, 8, 12] * 8)),
        ("one with minus that rate", EVENTS.assign(EVID=EVENTS.EVID * 10101)),
        ("DOSE has the units g, mg", TIDY.assign(DOSE=np.where(TIDY.ID < 3, "1 g", "500 mg"))),
        ("'1,500 mg' in the column DOSE", TIDY.assign(DOSE="1,500 mg")),
        ("only range from", TIDY.assign(DV=np.log(TIDY.DV * 1e4))),
    ],
)
def test_ambiguous_table_is_rejected(cause, table):
    with pytest.raises(pk.InputError, match=cause):
        pk.read_data(table)


@pytest.mark.parametrize("condition", ["SS=0", "EVID!=4", "NOMTIME>=24"])
def test_filter_on_samples_does_not_remove_repeated_doses(condition):
    table = stack_by_subject(
        EVENTS.assign(SS=0),
        SECOND_DOSE_EVENTS.assign(EVID=SECOND_DOSE_EVENTS.EVID * 4, SS=SECOND_DOSE_EVENTS.EVID),
    )
    with pytest.raises(pk.InputError, match="repeated doses"):
        pk.read_data(table.assign(NOMTIME=table.TIME), filter=condition)


def test_reused_ids_stay_separate_when_intervening_rows_are_filtered():
    data = pk.read_data(assign_repeated_ids(TIDY), filter="id=2")
    assert list(np.unique(data.subject)) == ["2", "2 (2)"]


def test_subject_id_equal_to_statistic_name_is_kept():
    subject_ids = np.array(["Rex", "Max", "SD", "Bo", "Al", "Min", "Jo", "Ed"])
    assert has_expected_samples(pk.read_data(TIDY.assign(ID=subject_ids[TIDY.ID - 1])))


@pytest.mark.parametrize("curve", [pk.Bolus(), pk.Oral(), pk.Biexponential()])
def test_simulated_tables_trigger_no_false_rejections(curve):
    rng = np.random.default_rng(2)
    for subject_count in (4, 6, 12, 24) * 10:
        design = pk.Design([0.25, 0.5, 1, 2, 4, 6, 8, 12, 24], subject_count)
        data = pk.simulate(design, pk.Variances(tau2=0.06, r2=0.01), curve=curve, rng=rng)
        concentrations = np.exp(data.y) + rng.normal(0, 0.01 * np.exp(data.y).max(), data.y.size)
        table = pd.DataFrame({"id": data.subject, "time": data.time, "conc": concentrations})
        covariates = {
            "wt": rng.normal(70, 12, subject_count),
            "sex": rng.integers(1, 3, subject_count),
            "site": rng.integers(1, 4, subject_count),
        }
        table = table.assign(
            **{
                covariate_name: np.repeat(values, 9)
                for covariate_name, values in covariates.items()
            }
        )
        table = table.assign(plate=rng.integers(1, 4, len(table)), nominal=table.time)
        assert pk.read_data(table).n_subjects == subject_count


def test_every_output_names_the_unused_columns(save_csv, capsys, tmp_path):
    path = str(save_csv(TIDY.assign(WT=70, Centre="A", Arm=1)))
    common_arguments = [path, "--mean", "linear", "--filter", "arm=1", "--replicates", "99"]
    assert (
        main(["compare", *common_arguments, "--json", "--report", str(tmp_path / "report.html")])
        == 0
    )
    assert json.loads(capsys.readouterr().out)["unused_columns"] == ["WT", "Centre"]
    note = "Columns not used: WT, Centre."
    assert note in (tmp_path / "report.html").read_text(encoding="utf-8")
    for command in ("compare", "study"):
        assert main([command, *common_arguments]) == 0
        assert note in capsys.readouterr().out


@pytest.mark.parametrize("cell", conventions.CODES["Missing"].split(", "))
def test_each_code_for_a_missing_value_is_missing(cell):
    data = pk.read_data(stack_by_subject(TIDY, TIDY[:1].assign(TIME=3, DV=cell)))
    assert has_expected_samples(data)
    assert data.set_aside["missing"] == 1


LATE_DOSE = shift_times(DOSE_ROWS[:1], 3)
SPARSE_DOSES = EVENTS.drop(columns=["EVID", "AMT"]).assign(Dose=EVENTS.AMT.replace(0, np.nan))
FIRST_SAMPLE_DOSES = TIDY.assign(DOSE=TIDY.DOSE.where(TIDY.TIME == 0.5))
LOW_VALUES = TIDY.DV.rank() <= 5

# Tables by the pattern of their error message. Any option would drop a dose or censored samples.
TABLES_WITHOUT_REMEDY = {
    "repeated doses": stack_by_subject(
        DOSE_ROWS.assign(CMT=1), DOSE_ROWS.assign(CMT=3, AMT=1), SAMPLES.assign(CMT=2)
    ),
    "'12' in the column EVID": stack_by_subject(EVENTS, LATE_DOSE.assign(EVID=12)),
    "steady state": EVENTS.assign(EVID=EVENTS.EVID * 111),
    "'q12h' in the column ADDL": EVENTS.assign(ADDL=np.where(EVENTS.EVID, "q12h", "")),
    "'trace' in the column DV": TIDY.assign(DV=TIDY.DV.astype(str).mask(LOW_VALUES, "trace")),
    "Conc_BQL_2 may mark samples below": TIDY.assign(Conc_BQL_2=LOW_VALUES * 1),
    "FLAG may mark samples below": TIDY.assign(FLAG=LOW_VALUES * 1),
    "No column identifies the subjects": TIDY.drop(columns="ID").assign(SEX=TIDY.ID % 2),
    "among: TIME, DOSE, DV, Cage. No": TIDY.drop(columns="ID").assign(Cage=(TIDY.ID + 1) // 2),
    "every value in DV is below quantification": TIDY.assign(DV="BLQ"),
    "AMT, which describes dosing": pd.concat([EVENTS, LATE_DOSE.assign(EVID=0)]),
    "'25.0' in the column AMT, which": pd.concat([EVENTS, LATE_DOSE.assign(EVID=2)]),
    "RATE, which describes dosing": pd.concat([EVENTS, LATE_DOSE.assign(EVID=0, AMT=0, RATE=5)]),
    "AMT2, which describes dosing": pd.concat([EVENTS, LATE_DOSE.assign(EVID=0, AMT=0, AMT2=5)]),
    "Note, which describes dosing": pd.concat(
        [TIDY, TIDY[:1].assign(TIME=3, DV=np.nan, Note="second dose given")]
    ),
    "a negative dose": pd.concat([EVENTS, LATE_DOSE.assign(AMT=-5)]).drop(columns="EVID"),
}


@pytest.mark.parametrize("cause", TABLES_WITHOUT_REMEDY)
def test_error_suggests_no_option_that_changes_the_study(save_csv, cause):
    message, remedied_datasets = apply_suggested_remedies(save_csv(TABLES_WITHOUT_REMEDY[cause]))
    assert re.search(cause, message)
    assert not remedied_datasets


@pytest.mark.parametrize(
    "table",
    [
        pd.concat([EVENTS, LATE_DOSE]),
        pd.concat([EVENTS, LATE_DOSE.assign(TIME=0)]),
        pd.concat([EVENTS, LATE_DOSE, shift_times(SAMPLES[:2], 4)]),
        pd.concat([EVENTS, LATE_DOSE.assign(EVID=102)]),
        pd.concat([EVENTS, LATE_DOSE.assign(EVID=0, AMT=0, Reset=1)]),
        pd.concat([FIRST_SAMPLE_DOSES, TIDY[:1].assign(TIME=3, DV=np.nan)]),
        pd.concat([SPARSE_DOSES, TIDY[:1].assign(TIME=3).rename(columns={"DOSE": "Dose"})]),
        pd.concat(
            [
                TIDY,
                TIDY[:1].assign(TIME=[3], DV=np.nan, Event="Dose"),
                TIDY[:1].assign(TIME=0, DV=np.nan, Event="Dose"),
            ]
        ),
    ],
)
def test_event_typed_below_the_other_rows_is_not_dropped(table):
    with pytest.raises(
        pk.InputError, match=r"subject 1 has (repeated doses|samples after a reset)"
    ):
        pk.read_data(table)


def test_chained_remedies_state_each_purpose_once(save_csv):
    table = stack_by_subject(EVENTS, shift_times(DOSE_ROWS, 4)).sort_values(
        ["ID", "TIME", "EVID"], ascending=[True, True, False]
    )
    message, _ = apply_suggested_remedies(save_csv(table))
    assert message.count("end the study") == message.count("--filter") == 1


def list_dataset_rows(data):
    return list(zip(data.subject, data.time, data.y, data.dose, data.censored, strict=True))


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (TIDY, {}),
        (TIDY[:12], {"lloq": 0.5}),
        (EVENTS, {}),
        (FIRST_SAMPLE_DOSES, {}),
        (stack_by_subject(TIDY, TIDY.assign(DV=TIDY.DV * 1.02)), {}),
        (ACCEPTED_TABLES["infusion in parts"], {}),
        (
            stack_by_subject(EVENTS, shift_times(DOSE_ROWS, 5), shift_times(DOSE_ROWS, 9)),
            {"first_dose": True},
        ),
    ],
)
def test_any_permutation_of_the_rows_gives_the_same_dataset(table, options):
    expected, rng = list_dataset_rows(pk.read_data(table, **options)), np.random.default_rng(3)
    for _ in range(12):
        is_late = rng.random(len(table)) < rng.uniform(0.02, 0.3)
        for row_permutation in (rng.permutation(len(table)), np.argsort(is_late, kind="stable")):
            assert (
                list_dataset_rows(pk.read_data(table.iloc[row_permutation], **options)) == expected
            )


def test_second_profile_without_its_own_dose_is_queried():
    table = pd.concat([TIDY, TIDY.assign(DV=TIDY.DV * 1.02)])
    with pytest.raises(pk.InputError, match=r"--reused-ids.*--no-reused-ids"):
        pk.read_data(table)
    assert [
        pk.read_data(table, reused_ids=reused_ids_option).n_subjects
        for reused_ids_option in (True, False)
    ] == [16, 8]
    with pytest.raises(pk.InputError, match="subject 1 comes back"):
        pk.read_data(pd.concat([TIDY, shift_times(TIDY[:6], 0.1)]))


@pytest.mark.parametrize(
    ("actual", "nominal"),
    [
        ("Act_Time", "Nom_Time"),
        ("ActualTime (h)", "Time"),
        ("Time (actual)", "Time (nominal)"),
        ("time_actual_h", "time_planned_h"),
        ("ATIME", "NTIME"),
        ("Actual sampling time", "Scheduled time"),
        ("Time_h", "Nominal time"),
    ],
)
def test_actual_times_are_preferred_to_nominal_times(actual, nominal):
    table = TIDY.assign(**{nominal: TIDY.TIME + 0.1}).rename(columns={"TIME": actual})
    assert has_expected_samples(pk.read_data(table))


def test_actual_clock_times_do_not_replace_elapsed_times():
    assert has_expected_samples(pk.read_data(TIDY.assign(Actual_time="08:30")))


@pytest.mark.parametrize("heading", ["{:g} h", "{:g}", "T{:g}", "Conc_{:g}h", "{:g} hr (mg/L)"])
def test_column_for_each_time_is_read(save_csv, heading):
    wide_table = TIDY.pivot(index=["ID", "DOSE"], columns="TIME", values="DV")
    wide_table = wide_table.rename(columns=heading.format).reset_index()
    assert has_expected_samples(pk.read_data(wide_table))
    assert has_expected_samples(pk.read_data(save_csv(wide_table)))


def test_numbered_columns_are_not_read_as_times():
    wide_table = TIDY.pivot(index="ID", columns="TIME", values="DV").set_axis(range(1, 7), axis=1)
    with pytest.raises(pk.InputError, match="no column of times"):
        pk.read_data(wide_table)


def test_hash_starts_an_id_only_if_no_other_row_has_one(save_csv):
    assert has_expected_samples(pk.read_data(save_csv(TIDY.assign(ID="#10" + TIDY.ID.astype(str)))))
    data = pk.read_data(save_csv(pd.concat([TIDY, TIDY[:2].assign(ID="#9")])))
    assert has_expected_samples(data)
    assert data.set_aside["comments"] == 2


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'."])
def test_thousands_separator_beside_a_decimal_mark_is_read(save_csv, marks):
    def format_cells(column, template):
        return column.map(template.format).str.translate(str.maketrans(",.", marks))

    table = TIDY.assign(
        DV=format_cells(TIDY.DV * 1000, "{:,.1f}"), DOSE=format_cells(TIDY.DOSE * 10, "{:,.0f}")
    )
    data = pk.read_data(save_csv(table))
    np.testing.assert_allclose(np.exp(data.y), TIDY.DV * 1000)
    np.testing.assert_array_equal(data.dose, TIDY.DOSE * 10)


@pytest.mark.parametrize(
    ("table", "options", "duration", "route"),
    [
        (EVENTS.assign(RATE=EVENTS.AMT / 2), {}, 2, None),
        (EVENTS.assign(RATE=0, Route="IV"), {}, None, "iv"),
        (EVENTS.assign(RATE=-2 * EVENTS.EVID), {"duration": 3}, 3, None),
        (EVENTS.rename(columns={"AMT": "A1"}).assign(A1_Rate=EVENTS.AMT * 2), {}, 0.5, None),
        (TIDY.assign(TINF=1.5, ROUTE="iv infusion"), {}, 1.5, "iv"),
        (TIDY.assign(**{"Infusion time (h)": 1.5}), {"duration": 1}, 1, None),
        (TIDY.assign(EXROUTE="SUBCUTANEOUS"), {}, None, "oral"),
        (TIDY, {"route": "iv"}, None, "iv"),
        (TIDY.assign(Route=np.where(TIDY.ID > 4, "PO", "Oral")), {}, None, "oral"),
        (FIRST_SAMPLE_DOSES.assign(RATE=TIDY.DOSE / 2), {}, 2, None),
        (ACCEPTED_TABLES["infusion in parts"], {}, 0.4, None),
        (ACCEPTED_TABLES["rxode2 infusion"], {}, 0.25, None),
        (stack_by_subject(TIDY[::6].assign(TIME=0), TIDY), {"duration": 1}, 1, None),
    ],
)
def test_duration_and_route_reach_the_design(table, options, duration, route):
    data = pk.read_data(table, **options)
    assert has_expected_samples(data)
    assert data.design.route == route
    assert data.design.duration == (duration and pytest.approx([duration] * 8))


@pytest.mark.parametrize(
    ("cause", "table", "options"),
    [
        ("'oral' in the column Route, but", TIDY.assign(Route="oral"), {"route": "iv"}),
        ("duration is unknown.*--duration", TIDY.assign(Route="IV infusion"), {}),
        ("duration is unknown", EVENTS.assign(RATE=-EVENTS.EVID), {"route": "iv"}),
        ("one time unit", TIDY.assign(**{"TINF (min)": 30}), {}),
        ("duration changes within subject", TIDY.assign(DUR=TIDY.TIME), {}),
        ("duration must be positive", TIDY, {"duration": -1}),
    ],
)
def test_inconsistent_administration_is_rejected(cause, table, options):
    with pytest.raises(pk.InputError, match=cause):
        pk.read_data(table, **options)


def test_duration_option_reaches_the_reader(save_csv):
    parser = argparse.ArgumentParser()
    parser.set_defaults(file=save_csv(TIDY), mean="auto")
    options.add_reading_options(parser)
    assert set(options.read_file(parser.parse_args(["--duration", "2"])).duration) == {2}


def test_unlabelled_positive_logs_are_queried():
    table = TIDY.assign(DV=np.log(TIDY.DV * 20))
    with pytest.raises(pk.InputError, match=r"log-likelihood that is higher.*--log.*--no-log"):
        pk.read_data(table)
    np.testing.assert_allclose(pk.read_data(table, log=True).y, table.DV)


@pytest.mark.parametrize("control", ["\x1b[31m", "\x07", "\x9b", "\u202e", "\n"])
def test_control_characters_reach_no_id_note_or_error(save_csv, control):
    table = TIDY.assign(ID=[f"a{control}{i}" for i in TIDY.ID])
    data = pk.read_data(table.assign(**{f"x{control}y": 1}))
    displayed_strings = [*data.subject, *data.notes, *data.unused_columns]
    for invalid_table in (
        table.assign(DV=f"a{control}b"),
        table.assign(DVID=[f"a{control}b", "c"] * 24),
        table.assign(DOSE=table.TIME),
    ):
        with pytest.raises(pk.InputError) as error_info:
            pk.read_data(save_csv(invalid_table))
        displayed_strings.append(str(error_info.value))
    assert data.n_subjects == 8
    assert all(map(str.isprintable, displayed_strings))
