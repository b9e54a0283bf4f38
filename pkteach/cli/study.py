"""``pkteach study``: simulate how often a design selects each candidate."""

from __future__ import annotations  # evaluating a result's type would import the fitter

import csv
import sys
import textwrap
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import pkteach as pk
from pkteach.cli import options, study_setting
from pkteach.errors import validate_count


def add_to(commands: Any) -> None:
    """Add the ``study`` subcommand to ``commands``."""
    parser = commands.add_parser(
        "study",
        help="simulate how often a design picks each candidate",
        description="Simulate studies under each candidate, and count how often each is chosen. "
        "Give a design and its variances, or a file: its design and each candidate's fit are then "
        "used, except where an option says otherwise. If a population model fits the file best, "
        "the truth is that population, without process noise and with it.",
        epilog="Example: pkteach study --times 0.5 1 2 4 8 12 --subjects 24 "
        "--tau2 0.09 --sigma2 0.02 --r2 0.04",
    )
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="as for compare")
    study_setting.add_design_options(parser)
    add_argument = parser.add_argument_group("the run").add_argument
    add_argument(
        "--replicates", type=int, default=1000, metavar="R", help="a scenario (default: 1000)"
    )
    add_argument(
        "--seed", type=int, help="repeats a study exactly (default: a new one, which is printed)"
    )
    options.add_fitting_options(
        parser, "linear; infusion with --duration; for a file, the simplest that fits"
    )
    options.add_reading_options(parser)
    add_argument = parser.add_argument_group("output").add_argument
    add_argument(
        "--csv", type=Path, metavar="FILE.csv", help="write the table, a row for each cell"
    )
    add_argument(
        "--plot", type=Path, metavar="FILE.png", help="draw the table, as .png, .svg or .pdf"
    )
    parser.set_defaults(run=run_command)


def run_command(args: Namespace) -> None:
    """Run the study, print it, and write the requested files."""
    options.validate_output_path(args.csv, (".csv",), args.file)
    options.validate_output_path(args.plot, (".png", ".svg", ".pdf"), args.file)
    from pkteach.inference.replicates import MAX_REPLICATES

    validate_count("--replicates", args.replicates, maximum=MAX_REPLICATES)
    options.validate_seed(args.seed)
    study_keywords, file_notes = (
        study_setting.build_keywords_from_file(args)
        if args.file
        else (study_setting.build_keywords_from_options(args), ())
    )
    study = pk.selection_study(
        **options.get_fitting_keywords(args) | study_keywords,
        replicates=args.replicates,
        rng=args.seed,
    )
    truth_descriptions = [
        f"{pk.LABELS[scenario_label]}: {truth}."
        for scenario_label, truth in zip(study.scenarios, study.truths, strict=True)
    ]
    version_and_seed_text = f"pkteach {pk.__version__}, numpy {np.__version__}, --seed {study.seed}"
    selection_table = study.table()
    print(
        replace(
            selection_table,
            notes=[
                *selection_table.notes,
                "",
                *truth_descriptions,
                *file_notes,
                "",
                f"To repeat it: {version_and_seed_text}",
            ],
        )
    )
    if args.csv:
        _write_csv(study, args.csv)
    if args.plot:
        _write_plot(study, version_and_seed_text, args.plot)
    for output_path in filter(None, (args.csv, args.plot)):
        print(f"Wrote {output_path}", file=sys.stderr)


def _write_plot(study: pk.Study, version_and_seed_text: str, plot_path: Path) -> None:
    from matplotlib import style
    from matplotlib.figure import Figure

    from pkteach.plots.style import STYLE

    with style.context(STYLE):
        figure = Figure(figsize=(6.5, 4.4))
        pk.plots.selection(study, ax=figure.subplots())
        study_description = textwrap.fill(study.table().notes[0], 100)
        figure.supxlabel(f"{study_description}\n{version_and_seed_text}", size=8)
        figure.savefig(plot_path, dpi=200)


def _write_csv(study: pk.Study, csv_path: Path) -> None:
    """Write the study as CSV, with its settings in every row so that files can be concatenated."""
    fitter = study.fitter
    shared_columns = {
        "replicates": study.replicates,
        "design": repr(fitter.design),
        "fit": str(fitter),
        "criterion": study.criterion,
        "seed": study.seed,
        "version": pk.__version__,
    }
    rows = [
        {
            "generated_by": study.scenarios[scenario_index],
            "chosen": study.candidates[candidate_index],
            "frequency": selection_frequency,
            "mcse": study.mcse[scenario_index, candidate_index],
            "undecided": study.undecided[scenario_index],
            **vars(study.truths[scenario_index]),
            **shared_columns,
        }
        for (scenario_index, candidate_index), selection_frequency in np.ndenumerate(
            study.frequencies
        )
    ]
    with csv_path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
