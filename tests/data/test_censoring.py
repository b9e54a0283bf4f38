"""Samples below quantification are kept, at their limit, however the table marks them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pkteach as pk
from pkteach.cli import main

CONCENTRATIONS = np.array([8.0, 4.0, 1.5, 0.4, 6.0, 2.5, 0.8, 0.2, 9.0, 5.0, 3.0, 1.25])
IS_CENSORED = CONCENTRATIONS < 1
ID_AND_TIME = pd.DataFrame({"id": np.repeat([1, 2, 3], 4), "time": [1, 4, 8, 12] * 3})


def make_table(cell=None, **columns):
    """Return the study, with ``cell`` replacing each value under 1."""
    values = [
        cell if is_censored and cell is not None else concentration
        for concentration, is_censored in zip(CONCENTRATIONS, IS_CENSORED, strict=True)
    ]
    return ID_AND_TIME.assign(conc=values, **columns)


def mark_censored(mark, otherwise=""):
    return np.where(IS_CENSORED, mark, otherwise)


TABLES_WITH_LIMIT = {
    "less than": make_table("<1"),
    "a word and a limit": make_table("BLQ (<1.00)"),
    "limits, and a word": make_table("BQL", LLOQ=1),
    "limits with their unit": make_table("BDL", LLOQ="1 ng/mL"),
    "limits, and zeros": make_table(0, ALLOQ=1),
    "limits, and the readings": make_table(LLOQ=1),
    "CENS": make_table(1, CENS=IS_CENSORED * 1, LIMIT=0),
    "Phoenix": make_table(1, CObsBQL=IS_CENSORED * 1),
    "a flag, and the limit": make_table(1, BLQFL=mark_censored("Y", "N")),
    "MDV and a flag": make_table(".", MDV=IS_CENSORED * 1, BLQ=IS_CENSORED * 1, LLOQ=1),
    "EVID 2 and a flag": make_table(
        0, EVID=IS_CENSORED * 2, MDV=IS_CENSORED * 1, BLQ=IS_CENSORED, LLOQ=1
    ),
    "SDTM": make_table("", PCSTRESC=mark_censored("<BLQ", CONCENTRATIONS.astype(str)), PCLLOQ=1),
    "SDTM with no limits": make_table("", PCSTRESC=mark_censored("<1", CONCENTRATIONS.astype(str))),
    "imputed in place": make_table(0.5, DTYPE=mark_censored("HALFLLOQ"), ALLOQ=1),
    "imputed in a second row": pd.concat(
        [
            make_table("", AVALC=mark_censored("BLQ"), ALLOQ=1),
            make_table(0.5, DTYPE="HALFLLOQ", ALLOQ=1)[IS_CENSORED],
        ]
    ),
    "a limit on some rows": make_table("<1").assign(
        conc=lambda t: t.conc.mask(t.index == 3, "BLQ")
    ),
}
TABLES_WITHOUT_LIMIT = {
    "a word": make_table("BLQ"),
    "zeros": make_table(0),
    "negative": make_table(-0.1),
    "a flag": make_table("", blq=IS_CENSORED),
    "a flag, and half the limit": make_table(0.5, BLQ=IS_CENSORED * 1),
    "a flag, and the readings": make_table(censored=IS_CENSORED),
    "CENS, and zeros": make_table(0, CENS=IS_CENSORED * 1),
    "a remark": make_table("", Comment=mark_censored("<LLOQ")),
}


def assert_censored(data, limit, source):
    np.testing.assert_array_equal(data.censored, IS_CENSORED)
    np.testing.assert_allclose(np.exp(data.y), np.where(IS_CENSORED, limit, CONCENTRATIONS))
    assert (data.below_quantification, data.limits, data.limit_source) == (3, [limit], source)
    assert "3 of the 12 samples are below quantification" in " ".join(data.notes)


@pytest.mark.parametrize("name", TABLES_WITH_LIMIT)
def test_the_limit_comes_from_the_table(name):
    assert_censored(pk.read_data(TABLES_WITH_LIMIT[name]), 1, "file")


@pytest.mark.parametrize("name", TABLES_WITHOUT_LIMIT)
def test_unstated_limit_comes_from_lloq_or_lowest_quantified_value(name):
    assert_censored(pk.read_data(TABLES_WITHOUT_LIMIT[name], lloq=1), 1, "option")
    data = pk.read_data(TABLES_WITHOUT_LIMIT[name])
    assert_censored(data, 1.25, "lowest value")
    assert "the lowest quantified value" in " ".join(data.notes)


@pytest.mark.parametrize("table", [make_table(0.5), make_table(1, TYPE=IS_CENSORED + 1)])
def test_imputed_minimum_is_rejected_until_lloq_is_given(table):
    with pytest.raises(pk.InputError, match=r"3 samples share the lowest value.*--lloq 1.25 "):
        pk.read_data(table)
    assert_censored(pk.read_data(table, lloq=1.25), 1.25, "option")
    assert not pk.read_data(table, lloq=table.conc.min()).censored.any()


def test_ties_from_rounding_are_not_censored():
    assert not pk.read_data(ID_AND_TIME.assign(conc=np.ceil(CONCENTRATIONS))).censored.any()


def test_lloq_censors_reported_values_and_overrides_limit_column():
    assert_censored(pk.read_data(make_table(), lloq=1), 1, "option")
    assert_censored(pk.read_data(make_table(LLOQ=1000), lloq=1), 1, "option")
    assert not pk.read_data(make_table(), lloq=0.2).censored.any()


def test_a_limit_is_a_concentration_even_if_the_values_are_logs():
    log_table = ID_AND_TIME.assign(conc=np.log(CONCENTRATIONS))
    assert_censored(pk.read_data(log_table, log=True, lloq=1.1), 1.1, "option")
    assert_censored(pk.read_data(log_table.assign(LLOQ=1.1), log=True), 1.1, "file")
    at_limit = ID_AND_TIME.assign(
        conc=np.log(np.maximum(CONCENTRATIONS, 1.1)), CENS=IS_CENSORED * 1
    )
    assert_censored(pk.read_data(at_limit, log=True), 1.1, "file")


def test_a_diluted_sample_keeps_its_own_limit():
    table = make_table("<1")
    table.loc[1, "conc"] = "<5"
    for data in (pk.read_data(table), pk.read_data(table, lloq=1)):
        assert (data.below_quantification, data.limits) == (4, [1, 5])


def test_unflagged_mdv_is_missing_and_zero_at_dose_time_is_predose():
    predose = pd.DataFrame({"id": [1, 2, 3], "time": [0, 0, -1], "conc": [0, "BLQ", 0], "MDV": 0})
    data = pk.read_data(pd.concat([make_table(0, MDV=IS_CENSORED * 1), predose]), route="iv")
    assert (data.set_aside["missing"], data.set_aside["before_dose"]) == (3, 3)
    assert (data.below_quantification, data.limits, data.limit_source) == (0, [], None)


@pytest.mark.parametrize(
    ("lloq", "message"),
    [(0, "must be positive"), ([1, 2], "a single number"), (50, "every value in conc is below")],
)
def test_invalid_lloq_is_rejected(lloq, message):
    with pytest.raises(pk.InputError, match=message):
        pk.read_data(make_table(), lloq=lloq)


def test_the_json_has_the_count_and_the_limit(capsys):
    path = Path(__file__).with_name("files") / "blqfl.csv"
    for extra_arguments, expected in (
        ([], [8, [1.2], "file"]),
        (["--lloq", "1.25"], [8, [1.25], "option"]),
    ):
        assert main(["compare", str(path), "--mean", "linear", "--json", *extra_arguments]) == 0
        json_output = json.loads(capsys.readouterr().out)
        assert json_output["n_observations"] == 48
        assert [
            json_output[json_key] for json_key in ("below_quantification", "limits", "limit_source")
        ] == expected
