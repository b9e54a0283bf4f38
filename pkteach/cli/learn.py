"""``pkteach learn``: the book and its assignments as notebooks."""

import argparse
import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

from pkteach.cli.extras import require_extra
from pkteach.errors import InputError


def add_to(commands: Any) -> None:
    """Add the ``learn`` subcommand to ``commands``."""
    parser = commands.add_parser(
        "learn",
        help="write the chapters and assignments as notebooks",
        description="Write the chapters as notebooks, and the assignments without their "
        "solutions. A notebook that is already there is never overwritten.",
    )
    parser.add_argument(
        "output_directory", metavar="DIR", type=Path, help="where to write the notebooks"
    )
    parser.set_defaults(run=run_command)


def run_command(args: argparse.Namespace) -> None:
    """Write the notebooks that do not exist yet, and print how to open them."""
    require_extra("course")
    if args.output_directory.is_file():
        raise InputError(f"{args.output_directory} is a file. Name a directory, new or existing")
    from pkteach.notebooks.directory import write_notebooks

    written_paths, existing_paths = write_notebooks(args.output_directory)
    print(f"Notebooks written to {args.output_directory}: {len(written_paths)}.")
    if existing_paths:
        print(
            f"Already there, and left as they are: {len(existing_paths)}. Rename one to get a "
            "fresh copy."
        )
    join_command = subprocess.list2cmdline if os.name == "nt" else shlex.join
    print(f"Open them with: {join_command(['jupyter', 'lab', str(args.output_directory)])}")
