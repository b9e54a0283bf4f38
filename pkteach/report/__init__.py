"""A self-contained HTML report of a comparison, with its plots, tests and diagnostics."""

from pkteach.report.page import render_report

__all__ = ["render_report"]
