"""``pkteach book``: build the site, and serve it."""

import argparse
import re
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from pkteach.cli.extras import require_extra
from pkteach.errors import InputError


def add_to(commands: Any) -> None:
    """Add the ``book`` subcommand to ``commands``."""
    parser = commands.add_parser(
        "book",
        help="build the book as a static site",
        description="Run every chapter and write the book as a static site. The first build "
        "needs npm and the network; later builds rerun only the chapters whose code changed.",
    )
    parser.add_argument(
        "output_directory", metavar="DIR", type=Path, help="where to write the site"
    )
    parser.add_argument(
        "--only", nargs="+", default=(), metavar="PAGE", help="only these pages, such as 03-moments"
    )
    parser.add_argument(
        "--url",
        default="",
        help="where the site will be published, for the line that installs pkteach from it "
        "(by default the reader's browser fills that in)",
    )
    parser.add_argument("--serve", action="store_true", help="then serve it on this machine")
    parser.add_argument("--port", type=int, default=8000, help="the port to serve on (8000)")
    parser.set_defaults(run=run_command)


def run_command(args: argparse.Namespace) -> None:
    """Build the site, and serve it if ``--serve`` is given."""
    require_extra("book")
    if not 0 <= args.port <= 65535:
        raise InputError(f"--port must be from 0 to 65535; got {args.port}")
    if args.url and not re.fullmatch(r"https?://[^\s?#]+", args.url):
        raise InputError(f"--url must be a URL such as https://example.org/pk; got {args.url!r}")
    from pkteach.site.build import build_site

    build_site(args.output_directory, args.only, site_url=args.url)
    if args.serve:
        _serve_site(args.output_directory, args.port)
    else:
        print(
            f"The book is in {args.output_directory}. Explorers need a web server: add --serve to "
            "read it."
        )


def _serve_site(site_directory: Path, port: int) -> None:
    from pkteach.site.server import serve_directory

    with ExitStack() as stack, suppress(KeyboardInterrupt):
        try:
            url = stack.enter_context(serve_directory(site_directory, port))
        except OSError as error:  # in use, or reserved by the system
            print(f"Port {port} cannot be used ({error.strerror}), so another was chosen.")
            url = stack.enter_context(serve_directory(site_directory))
        print(f"Read the book at {url} (Ctrl+C stops the server)", flush=True)
        while True:
            time.sleep(3600)
