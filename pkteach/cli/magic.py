"""``%pkteach``: the command inside a notebook, after ``%load_ext pkteach.cli.magic``.

``!pkteach`` starts another process. A browser cannot do that, and on Windows its output comes
back in the wrong encoding.
"""

import sys
from contextlib import redirect_stderr

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.process import arg_split  # type: ignore[attr-defined]

from pkteach.cli import main


def load_ipython_extension(shell: InteractiveShell) -> None:
    """Register the magic. Like ``!``, it prints errors as text and sets ``_exit_code``."""

    def run_command(line: str) -> None:
        """Run a pkteach command, such as ``%pkteach compare study.csv``."""
        # ipykernel sets FORCE_COLOR, so argparse would put ANSI escapes in the saved output.
        with redirect_stderr(sys.stdout):
            try:
                shell.user_ns["_exit_code"] = main(arg_split(line, posix=True), color=False)
            except SystemExit as exit_request:  # from argparse, after --help or an invalid option
                shell.user_ns["_exit_code"] = exit_request.code

    shell.register_magic_function(run_command, magic_name="pkteach")
