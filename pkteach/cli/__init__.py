"""The ``pkteach`` command.

Each subcommand is a module with ``add_to(commands)``, which declares its options and sets
``run``, its handler. Handlers import heavy libraries themselves, so that ``--help`` is fast.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper

import pkteach
from pkteach.errors import InputError

COMMANDS: tuple[str, ...] = ("book", "learn", "check", "compare", "study", "course")


def main(argv: Sequence[str] | None = None, *, color: bool = True) -> int:
    """Run one subcommand and return its exit code.

    Args:
        argv: the arguments after the program's name. The default is ``sys.argv[1:]``.
        color: whether argparse may colour help and usage messages, as it does from Python 3.14.
    """
    package_summary = str(pkteach.__doc__).splitlines()[0]
    parser = argparse.ArgumentParser(prog="pkteach", description=package_summary)
    parser.color = color  # not a keyword in Python 3.13; subparsers inherit it
    parser.add_argument("--version", action="version", version=f"pkteach {pkteach.__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command_name in COMMANDS:
        import_module(f"pkteach.cli.{command_name}").add_to(subparsers)
    if isinstance(sys.stdout, TextIOWrapper):  # redirected on Windows, it could not write σ²
        sys.stdout.reconfigure(encoding="utf-8")
    args = parser.parse_args(argv)
    disable_iri_checker()
    try:
        return args.run(args) or 0
    except BrokenPipeError:  # the reading process, such as `head`, closed the pipe
        return 141
    except (InputError, OSError) as error:
        print(f"pkteach: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("pkteach: interrupted", file=sys.stderr)
        return 130


def disable_iri_checker() -> None:
    """Block the import of rfc3987_syntax, which adds most of a second to opening a notebook.

    nbformat's jsonschema loads this optional checker if JupyterLab has installed it. It compiles
    its grammars on import, and no notebook schema uses it.
    """
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
