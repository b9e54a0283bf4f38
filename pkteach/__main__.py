"""Run the ``pkteach`` command as ``python -m pkteach``."""

from pkteach.cli import main

raise SystemExit(main())
