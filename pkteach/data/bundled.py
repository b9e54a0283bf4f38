"""Three published studies that ship with the package. ``sets/README.md`` has their licences."""

import csv
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pkteach.data.cells import Cells, Column
from pkteach.data.read import FileData, convert_to_string_tuple, read_study
from pkteach.data.remedies import Options
from pkteach.errors import InputError

CREDITS = {
    "theophylline": "Theophylline by mouth (h, mg/L, mg/kg): Upton, in Boeckmann, Sheiner and "
    "Beal (1994), from R's datasets package (GPL-2 or GPL-3).",
    "indometacin": "Indometacin by injection (h, µg/mL): Kwan et al. (1976), from R's datasets "
    "package (GPL-2 or GPL-3).",
    "warfarin": "Warfarin by mouth (h, mg/L, mg/kg): O'Reilly et al. (1963, 1968), from the R "
    "package nlmixr2data (GPL-3 or later).",
}


def path(name: str) -> Path:
    """Return the path of a bundled study's CSV file, in its distributor's layout.

    Args:
        name: ``"theophylline"``, ``"indometacin"`` or ``"warfarin"``.

    Returns:
        The file's path, inside the installed package.

    Raises:
        InputError: if there is no such study.

    Examples:
        >>> path("warfarin").name
        'warfarin.csv'
    """
    if name not in CREDITS:
        raise InputError(f"name must be one of {', '.join(CREDITS)}; got {name!r}")
    return Path(__file__).with_name("sets") / f"{name}.csv"


def load(name: str, *, filter: str | Sequence[str] = ()) -> FileData:
    """Load a bundled study. This needs no network, and no library but numpy.

    Args:
        name: ``"theophylline"``, ``"indometacin"`` or ``"warfarin"``.
        filter: conditions that samples must all meet, as in :func:`pkteach.read_data`.

    Returns:
        The samples, with times in hours. The first of its notes gives the units and the credit.

    Raises:
        InputError: if there is no such study, or the filter leaves too little of it.

    Examples:
        >>> data = load("warfarin", filter="time>=24")
        >>> data.n_subjects, data.n_observations
        (32, 188)
    """
    header, *csv_rows = csv.reader(path(name).read_text(encoding="utf-8").splitlines())
    cells_by_column = np.array(csv_rows, dtype=object).T
    columns_by_name = {column.name: column for column in map(Column, header, cells_by_column)}
    filters = convert_to_string_tuple("filter", filter)
    if name == "warfarin":
        # Doses were set by body weight, so it is the dose per kilogram that scales a curve.
        dose_per_kg = columns_by_name["amt"].parse_numbers() / columns_by_name["wt"].parse_numbers()
        columns_by_name["amt"] = Column("amt", dose_per_kg)
        filters += ("dvid=cp", "wt>0")
    table = Cells(list(columns_by_name.values()), np.arange(len(csv_rows)) + 2)
    dataset = read_study(table, Options(filter=filters, log=False))
    return replace(dataset, notes=(CREDITS[name], *dataset.notes))
