"""Equivalent layouts of one small study must all be read as the same numbers."""

import io
import re

import numpy as np
import pandas as pd
import pytest

import pkteach as pk
from pkteach.data import read_data, table
from pkteach.errors import InputError

TIDY = "id,time,conc\n1,0.5,8.5\n1,2,4.25\n2,0.5,7\n2,2,3.125\n"
EVENTS = "ID,TIME,AMT,DV\n1,0,100,.\n1,0.5,.,8.5\n1,2,.,4.25\n2,0,50,.\n2,0.5,.,7\n2,2,.,3.125\n"
REPLICATE_ROWS = "1,0.5,8\n1,2,4\n2,0.5,7.5\n2,2,3\n"
SAMPLES = [("1", 0.5, 8.5), ("1", 2, 4.25), ("2", 0.5, 7), ("2", 2, 3.125)]


@pytest.fixture
def read_csv_text(tmp_path):
    def read_csv_text(text, encoding="utf-8", **options):
        (tmp_path / "study.csv").write_bytes(text.encode(encoding))
        return read_data(tmp_path / "study.csv", **options)

    return read_csv_text


def list_samples(data):
    return sorted(zip(data.subject, data.time, np.exp(data.y).round(9), strict=True))


def get_dose_by_subject(data):
    return dict(zip(data.subject, data.dose, strict=True))


def get_exclusion_counts(data):
    return {
        cause: excluded_count for cause, excluded_count in data.set_aside.items() if excluded_count
    }


def append_column(text, name, *cells):
    return "".join(
        f"{csv_line},{appended_cell}\n"
        for csv_line, appended_cell in zip(text.split(), (name, *cells), strict=True)
    )


LAYOUTS = {
    "tidy": TIDY,
    "tabs": TIDY.replace(",", "\t"),
    "decimal commas": TIDY.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', TIDY),
    "aligned": "".join("  " + line.replace(",", " \t  ") + " \n" for line in TIDY.split()),
    "capitals, BOM, CRLF": "\ufeff" + TIDY.upper().replace("\n", "\r\n"),
    "spaces": TIDY.replace(",", " , "),
    "title": "Conc by time and subject\n\n" + TIDY,
    "title above aligned": "Conc by time and subject\n" + TIDY.replace(",", " "),
    "empty rows": TIDY.replace("\n2,0.5", "\n\n,,\n  \n2,0.5") + ",,\n",
    "empty column": TIDY.replace("\n", ",\n"),
    "hash header": '# a "comment, with, many, commas\n#' + TIDY + '# and, "one, more, below\n',
    "units in names": TIDY.replace("id,time,conc", "Subject ID,Time (h),Conc_mg_L"),
    "units row": TIDY.replace("conc\n", "conc\n,h,mg/L\n"),
    "write.csv": '"",id,time,conc\n'
    + "".join(f'"{i}",{r}\n' for i, r in enumerate(TIDY.split()[1:])),
    "write.table": '"id" "time" "conc"\n'
    + "".join(f'"{i}" {r.replace(",", " ")}\n' for i, r in enumerate(TIDY.split()[1:])),
    "whole numbers with a point": TIDY.replace("\n1,2", "\n1.0,2"),
    "predose": TIDY + "1,Pre-dose,0.1\n",
    "dates beside the times": append_column(TIDY, "Day", 1, 2, 1, 2),
    "events": EVENTS,
    "zeros for dots": EVENTS.replace(",.", ",0"),
    "evid": append_column(EVENTS.replace("100,.", "100,9"), "EVID", 1, 0, 0, 1, 0, 0),
    "comment column": "C,id,time,conc\nC,1,1,99\n" + "".join(f".,{r}\n" for r in TIDY.split()[1:]),
    "late dose": EVENTS.replace("2,0,", "2,100.1,")
    .replace("2,0.5", "2,100.6")
    .replace("2,2,", "2,102.1,"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_samples(read_csv_text, layout):
    assert list_samples(read_csv_text(LAYOUTS[layout])) == SAMPLES


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_excel_encodings_are_decoded(read_csv_text, encoding):
    assert (
        list_samples(read_csv_text(TIDY.replace("conc", "conc (µg/L)"), encoding=encoding))
        == SAMPLES
    )


def test_dataframe_is_read_like_csv_and_not_mutated():
    frame = pd.read_csv(io.StringIO(EVENTS), na_values=".")
    original_frame = frame.copy()
    for variant in (frame, frame.set_index("ID"), frame.convert_dtypes(), frame[::-1]):
        assert list_samples(read_data(variant)) == SAMPLES
    pd.testing.assert_frame_equal(frame, original_frame)


def test_a_workbook_is_searched_for_the_sheet_with_the_study(tmp_path):
    path, frame = tmp_path / "study.XLSX", pd.read_csv(io.StringIO(TIDY))
    with pd.ExcelWriter(path, engine="openpyxl") as workbook:
        pd.DataFrame({"About": ["a study"]}).to_excel(workbook, sheet_name="Notes")
        pd.DataFrame().to_excel(workbook, sheet_name="Empty")
        frame.to_excel(workbook, sheet_name="PK", startrow=2, startcol=1, index=False)
    assert list_samples(read_data(path)) == SAMPLES
    with pd.ExcelWriter(path, engine="openpyxl", mode="a") as workbook:
        frame.to_excel(workbook, sheet_name="Again")
    with pytest.raises(InputError, match="PK, Again"):
        read_data(path)
    assert list_samples(read_data(path, sheet="Again")) == SAMPLES


def test_columns_can_be_named_and_values_can_be_logs(read_csv_text):
    text = "who,when,what\n" + "".join(
        f"{subject_id},{t},{np.log(concentration)}\n" for subject_id, t, concentration in SAMPLES
    )
    assert (
        list_samples(read_csv_text(text, subject="WHO", time="when", value="what", log=True))
        == SAMPLES
    )


def test_every_row_is_used_or_counted_once(read_csv_text):
    rows_by_cause = {
        "dose_rows": ["1,0,100,.,1,1,0", "2,0,100,0,1,1,0"],
        "other_events": ["1,3,.,.,2,1,0"],
        "above_quantification": ["2,0.1,.,>50,0,0,0", "1,0.1,.,50,0,0,-1"],
        "missing": ["1,4,.,.,0,0,0", "1,5,.,NA,0,0,0", "2,5,.,2.0,0,1,0", "2,6,.,,0,0,0"],
        "no_dose": ["3,1,.,5,0,0,0"],
        "before_dose": ["1,-1,.,0.3,0,0,0", "1,0,.,0,0,0,0", "2,0,.,BLQ,0,0,0"],
        "comments": ["# checked"],
    }
    sample_lines = [
        f"{subject_id},{t},.,{concentration},0,0,0" for subject_id, t, concentration in SAMPLES
    ]
    sample_lines += [row for lines in rows_by_cause.values() for row in lines]
    data = read_csv_text("\n".join(["ID,TIME,AMT,DV,EVID,MDV,CENS", *sample_lines]))
    assert list_samples(data) == SAMPLES
    assert get_exclusion_counts(data) == {
        cause: len(lines) for cause, lines in rows_by_cause.items()
    }
    assert f"Read {len(sample_lines)} rows" in data.notes[0]
    assert "2 above quantification" in data.notes[1]


@pytest.mark.parametrize("cells", [(100, 100, 50, 50), (100, "", 50, "")])
def test_dose_on_sample_row_does_not_shift_times(read_csv_text, cells):
    data = read_csv_text(append_column(TIDY, "Dose", *cells))
    assert list_samples(data) == SAMPLES
    assert (
        get_dose_by_subject(data)
        == get_dose_by_subject(read_csv_text(EVENTS))
        == {"1": 100, "2": 50}
    )


def test_subject_without_dose_is_reported_and_gets_assume_dose(read_csv_text):
    text = EVENTS + "S7,0.5,.,6\nS7,2,.,3\n"
    assert list_samples(read_csv_text(text)) == SAMPLES
    assert re.search("Subject S7 .*--assume-dose", " ".join(read_csv_text(text).notes))
    assert get_dose_by_subject(read_csv_text(text, assume_dose=20)) == {"1": 100, "2": 50, "S7": 20}


def test_time_zero_is_kept_for_bolus_and_excluded_for_oral(read_csv_text):
    bolus_csv, oral_csv = TIDY + "1,0,9\n2,0,6.5\n", TIDY + "1,0,0.2\n2,0,0.1\n"
    assert len(read_csv_text(bolus_csv).y) == len(read_csv_text(oral_csv, route="iv").y) == 6
    assert (
        get_exclusion_counts(read_csv_text(oral_csv))
        == get_exclusion_counts(read_csv_text(bolus_csv, route="oral"))
        == {"before_dose": 2}
    )


def test_a_filter_on_samples_keeps_the_doses(read_csv_text):
    text = append_column(EVENTS + "1,2,.,90\n2,2,.,80\n", "DVID", ".", 1, 1, ".", 1, 1, 2, 2)
    with pytest.raises(InputError, match=r"2 endpoints.*1 \(4 samples\).*--filter DVID=1"):
        read_csv_text(text)
    data = read_csv_text(text, filter=["dvid=1", "time>=0.5"])
    assert list_samples(data) == SAMPLES
    assert get_dose_by_subject(data) == {"1": 100, "2": 50}
    assert get_exclusion_counts(data) == {"dose_rows": 2, "filtered": 2}


def test_suggested_filter_resolves_repeated_doses(read_csv_text):
    text = EVENTS + "1,12,100,.\n1,13,.,9\n1,14,.,5\n"
    with pytest.raises(InputError, match=r"subject 1 has repeated doses.*TIME<=12"):
        read_csv_text(text)
    assert list_samples(read_csv_text(text, filter="time<=12")) == SAMPLES
    with pytest.raises(InputError, match="repeated doses"):
        read_csv_text(text, filter="time>=12")


def test_a_filter_picks_one_period_of_a_crossover(read_csv_text):
    second_period = "1,0,7,.\n1,0.5,.,1\n1,2,.,1\n2,0,7,.\n2,0.5,.,1\n2,2,.,1\n"
    text = append_column(EVENTS + second_period, "Period", *[1] * 6, *[2] * 6)
    assert get_dose_by_subject(read_csv_text(text, filter="period=1")) == {"1": 100, "2": 50}
    assert get_dose_by_subject(read_csv_text(text, filter="period!=1")) == {"1": 7, "2": 7}


def test_replicates_are_kept_and_exact_duplicates_excluded(read_csv_text):
    assert (
        len(read_csv_text(append_column(TIDY + REPLICATE_ROWS, "Replicate", *[1] * 4, *[2] * 4)).y)
        == 8
    )
    duplicated_dataset = read_csv_text(TIDY + TIDY.partition("\n")[2])
    assert list_samples(duplicated_dataset) == SAMPLES
    assert get_exclusion_counts(duplicated_dataset) == {"copies": 4}


def test_a_leading_c_is_a_comment_only_among_numbered_subjects(read_csv_text):
    assert get_exclusion_counts(read_csv_text(TIDY + "C2,4,99\n@ checked\n; twice\n")) == {
        "comments": 3
    }
    assert read_csv_text(TIDY.replace("\n1,", "\nC1,").replace("\n2,", "\nT1,")).n_subjects == 2
    assert read_csv_text(TIDY.replace("\n1,", "\nC1,").replace("\n2,", "\nC2,")).n_subjects == 2


INVALID_TABLES_BY_MESSAGE = {
    "is empty": "\n",
    "no usable value": "id,time,conc\n",
    "no column of concentrations among: id, time, level": TIDY.replace("conc", "level"),
    "DV, conc could each": append_column(TIDY, "DV", 1, 2, 3, 4),
    "two columns are called time": append_column(TIDY, "time", 1, 2, 3, 4),
    "line 3 has '08:30' .* clock time": TIDY.replace("1,2,", "1,08:30,"),
    "line 5 has 'lost' .* not a number": "A title\n\n" + TIDY.replace("4.25", "lost"),
    "line 2 has 'inf'": TIDY.replace("8.5", "inf"),
    "line 2 has '1,250' .* decimals or thousands": TIDY.replace("8.5", '"1,250"'),
    "line 5 has '3.125' .* thousands": TIDY.replace(",", ";").replace("8.5", "8,5"),
    "line 2 has more cells": TIDY.replace("8.5", "8,5"),
    "line 3 has more cells": TIDY.replace("4.25", "4,2,5"),
    "line 3 has fewer cells": TIDY.replace("1,2,", "1,").replace(",", " "),
    "never closed": TIDY.replace("8.5", '"8.5'),
    "line 3 has nothing in the column id": TIDY.replace("1,2,", ",2,"),
    "line 3 has nothing in the column time": TIDY.replace("1,2,", "1,.,"),
    "line 2 has nothing in the column TIME": EVENTS.replace("1,0,100", "1,.,100"),
    "letter case": TIDY.replace("\n1,0", "\na,0").replace("\n1,2", "\nA,2"),
    "only one subject": TIDY.replace("\n2,", "\n1,1"),
    "seems to hold logs": TIDY.replace("8.5", "-1").replace("4.25", "-2"),
    "dose changes within subject 2": append_column(TIDY, "dose", 1, 1, 1, 2),
    "subject 2 has repeated doses": append_column(EVENTS, "ADDL", 0, 0, 0, 3, 0, 0),
    "2 occasions": append_column(TIDY, "OCC", 1, 2, 1, 2),
    "start again with each DAY": append_column(TIDY + "1,1,2\n", "DAY", 1, 1, 1, 1, 2),
    "--time TAD": append_column(TIDY, "TAD", 0, 1.5, 0, 1.5),
    "only numbers the rows": append_column(TIDY.replace("conc", "level"), "Obs", 1, 2, 3, 4),
    "hold logs: its name": TIDY.replace("conc", "conc (log)"),
    "steady state": append_column(EVENTS, "SS", 1, 0, 0, 1, 0, 0),
    "different routes": append_column(EVENTS, "CMT", 1, 2, 2, 2, 2, 2),
    "--filter Fluid=blood": append_column(
        TIDY + REPLICATE_ROWS, "Fluid", *["blood"] * 4, *["urine"] * 4
    ),
}


@pytest.mark.parametrize("message", INVALID_TABLES_BY_MESSAGE)
def test_ambiguous_or_unsupported_table_is_rejected(read_csv_text, message):
    with pytest.raises(InputError, match=message):
        read_csv_text(INVALID_TABLES_BY_MESSAGE[message])


def test_one_sample_per_subject_is_read_and_requires_known_r2(read_csv_text):
    design = pk.Design([[t] for t in [1, 4, 12] * 20])
    simulated = pk.simulate(design, pk.Variances(tau2=0.09, sigma2=0.03, r2=0.01), rng=1)
    rows = zip(simulated.subject, simulated.time, np.exp(simulated.y), strict=True)
    data = read_csv_text(
        "id,time,conc\n" + "".join(f"{i},{t},{concentration}\n" for i, t, concentration in rows)
    )
    assert any("Check that id names the subjects" in note for note in data.notes)
    with pytest.raises(InputError, match="column of subjects, or give a known r²"):
        pk.compare(data)
    fit_from_file, fit_from_simulation = (
        pk.fit(compared_dataset, "me_sde", mean="linear", r2=0.01)
        for compared_dataset in (data, simulated)
    )
    assert fit_from_file.loglik == pytest.approx(fit_from_simulation.loglik)


def test_remedy_leaving_one_sample_per_subject_is_not_suggested(read_csv_text):
    with pytest.raises(InputError, match="one sample time per subject") as error_info:
        read_csv_text(append_column(TIDY, "OCC", 1, 2, 1, 2))
    assert "--filter" not in str(error_info.value)


@pytest.mark.parametrize("condition", ["dvid", "arm=1", "id=9", "time>soon"])
def test_invalid_filter_is_rejected(read_csv_text, condition):
    with pytest.raises(InputError, match=condition):
        read_csv_text(TIDY, filter=condition)


def test_non_tabular_file_is_rejected(read_csv_text, tmp_path):
    (tmp_path / "text.xlsx").write_text(TIDY)
    with pytest.raises(InputError, match=r"not an \.xlsx workbook"):
        read_data(tmp_path / "text.xlsx")
    with pytest.raises(InputError, match="not text"):
        read_csv_text("%PDF-1.7\0\1\2")


@pytest.mark.parametrize("limit", table.LIMITS._fields)
def test_table_over_size_limit_is_rejected(read_csv_text, monkeypatch, limit):
    monkeypatch.setattr(table, "LIMITS", table.LIMITS._replace(**{limit: 2}))
    with pytest.raises(InputError, match="the limit is"):
        read_csv_text(TIDY)


def test_notes_of_a_clean_table_do_not_mention_logs(read_csv_text):
    assert "log" not in " ".join(read_csv_text(TIDY).notes)


@pytest.mark.parametrize(
    "condition",
    [
        "time>0 and id=1",
        "time>0,time<1",
        "time<=30 min",
        "time<1,000",
        "id!=3 & id!=1",
        "id!=3,id!=1",
    ],
)
def test_filter_with_trailing_text_is_rejected(read_csv_text, condition):
    with pytest.raises(InputError, match="each condition as a filter of its own"):
        read_csv_text(TIDY, filter=condition)


def test_filter_note_lists_absent_labels(read_csv_text):
    data = read_csv_text(TIDY + "3,1,5\n", filter=["id!=3,33", "time>=0,5"])
    assert list_samples(data) == SAMPLES
    assert "The filter 'id!=3,33' names 33, which no row has." in data.notes


def test_integer_column_names_and_tilde_path_are_accepted(tmp_path, monkeypatch):
    assert list_samples(read_data(pd.DataFrame(SAMPLES), subject=0, time=1, value=2)) == SAMPLES
    (tmp_path / "study.csv").write_text(TIDY)
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path))
    assert list_samples(read_data("~/study.csv")) == SAMPLES


@pytest.mark.parametrize("name", ["log", "first_dose", "reused_ids"])
def test_string_for_boolean_option_is_rejected(read_csv_text, name):
    with pytest.raises(InputError, match=f"{name} must be True or False"):
        read_csv_text(TIDY, **{name: "no"})
