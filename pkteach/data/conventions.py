"""Conventional columns and codes of PK tables, as printed by the book's page on file formats."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple


class Convention(NamedTuple):
    """The conventional names and the treatment of the columns that have one role.

    Attributes:
        title: the role, in words.
        names: its columns' names, the preferred first. ``*`` stands for any letters.
        rule: what the reader does with such a column, in Markdown.
        fallbacks: names that count, in this order, only if the table has none of ``names``.
    """

    title: str
    names: str
    rule: str
    fallbacks: str = ""


ACTUAL_TIME_NAMES = (
    "Actual_time* Act_time* Actual_sampl*_time* Actual_rel*_time* Actual_elapsed* Actual_h* "
    "Actual_TAD Actual Time_act* T_act T_actual ATIME ACTTM Real_time* Exact_time*"
)

# Columns whose cells are read.
OBEYED = {
    "subject": Convention(
        "Subject",
        "ID Subject Subject_ID SUBJ SUBJID USUBJID Patient Patient_ID Participant Individual "
        "Animal Animal_ID Volunteer",
        "Any text. An ID that comes back with a second complete profile is a new subject under "
        "NONMEM's names, `ID` and `DV`, if it has its own dose. Otherwise you are asked.",
        fallbacks="USUBJIDN",
    ),
    "time": Convention(
        "Time",
        f"{ACTUAL_TIME_NAMES} TIME T AFRLT TAFD TAD Time_after_dose Hours Hour Minutes",
        "Measured from the subject's dose row, or from zero if the table has none. `30 min`, "
        "`PT1H30M`, `08:30` and `2024-03-01T08:30` become hours; the last two need dose rows. "
        "`Pre-dose` is before the dose.",
        fallbacks="ARRLT APRLT NFRLT NRRLT NPRLT Nom*_time* Plan*_time* Sched*_time* NTIME PCELTM "
        "PCTPTNUM PCTPT HR",
    ),
    "value": Convention(
        "Concentration",
        "DV CONC Concentration Concentrations CP COBS Plasma_conc Plasma_concentration OBS "
        "Observation Y Value",
        "Zero or less is below quantification. Values that look like logs are queried.",
        fallbacks="OUT LIDV AVAL PCSTRESN PCSTRESC PCORRES LNDV LOGDV DVL",
    ),
    "dose": Convention(
        "Dose",
        "AMT Amount DOSEA EXDOSE DOSE",
        "On a dose row, or beside the samples, as `100` or `100 mg`. If doses differ, "
        "concentration is taken to be proportional to dose. A second dose is refused if samples "
        "follow it.",
        fallbacks="A1 Aa",
    ),
    "evid": Convention(
        "Event",
        "EVID Event_ID",
        "0 is a sample. 1, 4, 7 and rxode2's codes such as 101 and 10101 are doses. 2 and 9 are "
        "set aside. Samples after a reset (3) or a changed amount (5, 6) are refused, as is any "
        "other code. Without this column, a row whose endpoint is `DOSE` is a dose.",
    ),
    "rate": Convention(
        "Infusion rate",
        "RATE Infusion_rate Inf_rate Dose_rate A1_Rate Aa_Rate",
        "The duration is amount / rate. Dose rows that follow on at one rate are one infusion.",
    ),
    "duration": Convention(
        "Infusion time",
        "DUR TINF DOSEDUR EXDUR Duration Inf*_dur* Inf*_time* Dose_duration A1_Dur* Aa_Dur*",
        "In the unit of the times, on the dose row or beside the samples. It beats a rate.",
    ),
    "reset": Convention("Reset", "Reset", "Anything but 0 is a reset, like EVID 3 or 4."),
    "addl": Convention(
        "Further doses",
        "ADDL Additional_doses",
        "Samples after the first of them are refused. A negative number is steady state.",
    ),
    "interval": Convention(
        "Dosing interval", "II Interdose_interval", "The time to the first further dose."
    ),
    "steady": Convention(
        "Steady state",
        "SS Steady_state",
        "1, 2 and 3 are refused. So is any other code but 0, unless the interval is 0.",
    ),
    "mdv": Convention(
        "No value",
        "MDV PCSTAT Ignored_observation",
        "Anything but 0 is missing, unless the row is marked as below quantification.",
    ),
    "excluded": Convention(
        "Exclusion",
        "EXCLF EXCLFL EXCL Exclude Excluded Ignore Ignored Ignored_line Omit NCAXFL NCAXFN "
        "PKSUMXF PKSUMXFL PKSUMXFN",
        "Any mark but 0 or no sets the row aside.",
    ),
    "censored": Convention(
        "Censoring",
        "CENS Censoring CObsBQL",
        "1 is below quantification, and the value is the limit. -1 is above it, and set aside.",
    ),
    "below": Convention(
        "Below quantification",
        "BLQ BQL BLOQ BLLOQ BLQFL BLQFN BLQ_flag BQL_flag Is_BLQ Below_LOQ Below_LLOQ Censored",
        "1 or yes. The value is the limit only if all such rows share it, and it is more than "
        "half of the lowest quantified value.",
    ),
    "above": Convention("Above quantification", "ALQ ALQFL ALQFN", "1 or yes is set aside."),
    "limit": Convention(
        "Limit",
        "LLOQ LOQ ALLOQ PCLLOQ",
        "The sample's limit, as a concentration. A value under it is below quantification.",
    ),
    "result": Convention(
        "Result as text",
        "PCSTRESC USTRESC AVALC",
        "Searched for the codes for below and above quantification. So is any other column "
        "that holds no numbers and says `BLQ`.",
        fallbacks="PCORRES",
    ),
    "derived": Convention(
        "Derived row",
        "DTYPE",
        "A value imputed from the limit, such as `HALFLLOQ`, is below quantification. Copies "
        "and other derived rows are set aside.",
    ),
}

# Columns that show whether the samples belong on one curve.
CHECKED = {
    "date": Convention(
        "Date",
        "DATE DAT1 DAT2 DAT3",
        "If the times are all under 24, they are times of day. A date is a day's number, "
        "`2024-03-01`, `01MAR2024`, or in NONMEM's order: month/day/year under `DATE`, d/m/y "
        "under `DAT1`, y/m/d under `DAT2` and y/d/m under `DAT3`.",
    ),
    "day": Convention(
        "Day or visit",
        "Day Study_day PCDY ADY Visit VISITNUM AVISIT AVISITN Week Cycle ACYCLE",
        "Refused if the times start again with each. `Day` is a date if doses are not at time 0.",
    ),
    "last_dose": Convention(
        "Time since the last dose",
        "TAD Time_after_dose ARRLT APRLT",
        "Refused if it differs from the time, and no dose row says why.",
    ),
    "endpoint": Convention(
        "Endpoint",
        "DVID DVIDN YTYPE OBSID Observation_ID OUTEQ CMT Analyte Compound Endpoint PARAMCD PARAM "
        "PCTESTCD PCTEST METABFL",
        "Refused if the samples have several.",
    ),
    "specimen": Convention(
        "Specimen",
        "PCSPEC SPEC Specimen Matrix Fluid Tissue Sample_type PARCAT1",
        "Refused if the samples have several.",
    ),
    "unit": Convention(
        "Unit",
        "Unit Units *Conc*Unit* DV*Unit* Value_unit* *Time*Unit* *Dos*Unit* Am*Unit* AVALU "
        "PCSTRESU PCORRESU DVU CONCU EVENTU DOSEU EXDOSU AMTU RLTU FRLTU RRLTU",
        "Refused if the samples, or the doses, have several. Units are never converted, but "
        "`ng/mL` is known to be `µg/L`.",
    ),
    "occasion": Convention(
        "Occasion",
        "OCC Occasion Period APERIOD Part Group TRT TRTA Treatment PCTPTREF DOSENO Dose_number",
        "Refused if one subject has several.",
    ),
    "study": Convention("Study", "Study STUDYID", "Refused if one subject has several."),
    "route": Convention(
        "Route",
        "Route Route_of_admin* Dos*_route Admin*_route EXROUTE ADM ADMID Administration_ID "
        "INPUT CMT",
        "Refused if the doses have several. A word for a route, listed below, acts as `--route`.",
    ),
    "flag": Convention(
        "Other flags",
        "C Flag FLG PK_flag DV_flag QC_flag PKFL ANL*FL Include Included Valid *EXCL* *Outlier* "
        "*BLQ* *BQL*",
        "Their meaning varies from study to study, so you are asked if the samples differ in one.",
    ),
    "replicate": Convention(
        "Replicate",
        "Rep Repl* Repeat Dup* Aliquot*",
        "Samples that share a subject and a time are kept, as replicate assays.",
    ),
}
CONVENTIONS = OBEYED | CHECKED

# Codes that a cell may contain instead of a number, in any letter case.
CODES = {
    "Missing": "., -, --, ---, NA, N/A, n.a., #N/A, <NA>, NaN, null, none, missing, NS, NR, "
    "no sample, -99, -999, -9999",
    "Below quantification": "<*, ≤*, BLQ*, BQL*, BLOQ*, BLLOQ*, BLLQ, b.l.q., LLOQ, LOQ, BLOD, "
    "BLD, BDL, LOD, NQ, ND, n.d., below *, not detected, not quantifiable, undetectable",
    "Above quantification": ">*, ≥*, ALQ*, AQL*, ALOQ*, ULOQ",
    "Intravenous route": "IV, IV *, IV-*, IV_*, i.v*, intraven*, bolus, infusion",
    "Extravascular route": "oral*, PO, p.o*, per os, by mouth, EV, extravasc*, IM, i.m*, SC, "
    "s.c*, SQ, IP, intramusc*, intraperit*, subcut*, subling*, *dermal, *nasal, rectal, inhal*",
    "Yes": "yes, Y, true, T, X, not done",
    "No": "no, N, false, F, OK, keep, include, included",
    "Summary row": "total, totals, * total, subtotal, sum, mean*, * mean*, geomean*, average*, "
    "* average, avg, median*, overall, all *, summary, std*dev*, standard *, AUC, Cmax, Tmax",
    "Summary row, unless it could be a name": "N, count, all, min, minimum, max, maximum, SD, "
    "SE, SEM, CV, CV%, %CV, CV (%)",
}


@lru_cache
def compile_code_pattern(category: str) -> re.Pattern[str]:
    """Compile a pattern that matches the cells listed in ``CODES[category]``."""
    pattern = re.escape(CODES[category]).replace(r",\ ", "|").replace(r"\*", ".*")
    return re.compile(pattern, re.IGNORECASE)


def split_column_name(name: str) -> list[str]:
    """Split a column name into lower-case words, dropping a unit in brackets.

    ``"Conc. (mg/L)"`` gives ``["conc"]``, and ``"time_h"`` gives ``["time", "h"]``.
    """
    return re.findall(r"[^\W_]+", re.split(r"[(\[](?!act|nom|plan|sched)", name.casefold())[0])


def normalise_column_name(name: str) -> str:
    """Return a column name without letter case, punctuation or a unit in brackets."""
    return "".join(split_column_name(name))


@lru_cache(maxsize=4096)
def rank_column_name(name: str, name_patterns: str) -> int | None:
    """Return the index of the first space-separated pattern that ``name`` matches, or None."""
    normalised = normalise_column_name(name)
    patterns = name_patterns.casefold().replace("_", "").split()
    return next((i for i, pattern in enumerate(patterns) if fnmatchcase(normalised, pattern)), None)


@lru_cache(maxsize=4096)
def has_role(column_name: str, *roles: str) -> bool:
    """Return whether a column name is conventional for any of ``roles``."""
    name_patterns = (f"{CONVENTIONS[role].names} {CONVENTIONS[role].fallbacks}" for role in roles)
    return rank_column_name(column_name, " ".join(name_patterns)) is not None
