"""Options that ``compare`` and ``study`` share."""

import os
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

import pkteach as pk
from pkteach.errors import InputError
from pkteach.inference import CRITERIA
from pkteach.model.means import MEANS
from pkteach.model.structural import STRUCTURAL_MODELS

#: The options that are passed to ``read_data`` unchanged.
READING_OPTION_NAMES = (
    *("subject", "time", "value", "dose", "log", "lloq", "filter", "ignore"),
    *("first_dose", "reused_ids", "duration", "assume_dose", "sheet"),
)


def add_reading_options(parser: ArgumentParser) -> None:
    """Add the options of ``read_data`` to ``parser``."""
    add_argument = parser.add_argument_group("reading the file").add_argument
    add_argument("--subject", metavar="COLUMN", help="the subjects, if not called ID, Subject, ...")
    add_argument("--time", metavar="COLUMN", help="the times, if not called TIME, TAD, ...")
    add_argument(
        "--value", metavar="COLUMN", help="the concentrations, if not called DV, CONC, ..."
    )
    add_argument("--dose", metavar="COLUMN", help="the doses, if not called AMT or DOSE")
    add_argument("--log", action=BooleanOptionalAction, help="whether the values are natural logs")
    add_argument(
        "--lloq",
        type=float,
        metavar="LIMIT",
        help="the lower limit of quantification (default: the file's, or else its lowest value)",
    )
    add_argument(
        "--filter",
        action="append",
        default=[],
        metavar="CONDITION",
        help="keep the samples that meet it, such as dvid=1, 'id!=3,7' or 'time>=24'; repeatable",
    )
    add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="COLUMN",
        help="a column that means nothing here, whatever it looks like; repeatable",
    )
    add_argument(
        "--first-dose", action="store_true", help="set aside samples after a second dose or a reset"
    )
    add_argument(
        "--reused-ids",
        action=BooleanOptionalAction,
        help="whether an ID that comes back in a new block of rows is a new subject",
    )
    add_argument(
        "--route",
        choices=("oral", "iv"),
        type=str.lower,
        help="oral stands for any extravascular route (default: the file's, if it has one)",
    )
    add_argument(
        "--duration",
        type=float,
        metavar="TIME",
        help="the duration of each infusion, in the unit of the times (default: the file's)",
    )
    add_argument(
        "--assume-dose", type=float, metavar="AMOUNT", help="for subjects with no dose, at time 0"
    )
    add_argument("--sheet", metavar="NAME", help="the sheet of a workbook, if several hold a study")


def add_fitting_options(parser: ArgumentParser, default_mean: str) -> None:
    """Add the options for fitting and model selection to ``parser``."""
    add_argument = parser.add_argument_group("fitting").add_argument
    add_argument(
        "--mean",
        choices=("auto", *MEANS),
        type=str.lower,
        default="auto",
        metavar="NAME",
        help="the mean curve: "
        + "; ".join(f"{name} ({model.label})" for name, model in STRUCTURAL_MODELS.items())
        + f"; saturated or spline (a free shape). Default: {default_mean}",
    )
    add_argument(
        "--criterion", choices=CRITERIA, type=str.lower, default="aic", help="(default: aic)"
    )
    add_argument(
        "--method", choices=("ml", "reml"), type=str.lower, default="ml", help="(default: ml)"
    )
    add_argument(
        "--known-r2", type=float, metavar="R2", help="fix the variance of measurement error"
    )
    add_argument(
        "--random-slope", action="store_true", help="add a random slope as a further candidate"
    )


def read_file(args: Namespace) -> "pk.data.FileData":
    """Read ``args.file`` with the reading options in ``args``."""
    model = STRUCTURAL_MODELS.get(args.mean)
    route = args.route or ("oral" if model and model.input.route == "oral" else None)
    return pk.read_data(
        args.file,
        route=route,
        **{option_name: getattr(args, option_name) for option_name in READING_OPTION_NAMES},
    )


def get_fitting_keywords(args: Namespace) -> dict[str, Any]:
    """Return the fitting options, except the mean, for ``compare`` and ``selection_study``."""
    return {
        "candidates": (*pk.CANDIDATES, "me_slope") if args.random_slope else pk.CANDIDATES,
        "criterion": args.criterion,
        "method": args.method,
        "r2": args.known_r2,
    }


def validate_fitting_options(args: Namespace, data: "pk.Dataset") -> None:
    """Raise if the fitting options in ``args`` do not suit ``data``, before anything is fitted."""
    from pkteach.fitting.fitter import make_fitter

    if args.method == "reml" and data.censored.any():
        raise InputError(
            "REML is not defined when samples are below quantification: use --method ml"
        )
    if args.mean != "auto":
        candidates = get_fitting_keywords(args)["candidates"]
        make_fitter(data.design, args.mean, candidates, args.method, args.known_r2)


def validate_seed(seed: int | None) -> None:
    """Raise if ``seed`` is negative. It has no upper limit."""
    if seed is not None and seed < 0:
        raise InputError(f"--seed cannot be negative, but got {seed}")


def validate_output_path(
    path: Path | None, allowed_suffixes: tuple[str, ...], input_path: Path | None
) -> None:
    """Raise if ``path`` lacks one of ``allowed_suffixes``, cannot be written, or is ``input_path``.

    Commands call this before any long computation.
    """
    if path is None:
        return
    if input_path and input_path.exists() and path.exists() and path.samefile(input_path):
        raise InputError(f"writing {path} would replace your data. Choose another name")
    if path.suffix.lower() not in allowed_suffixes:
        raise InputError(f"the output path {path} must end in {' or '.join(allowed_suffixes)}")
    if not path.parent.is_dir():
        raise InputError(f"there is no directory {path.parent} to write {path.name} in")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"the output path {path} is a directory, or is not writable")
