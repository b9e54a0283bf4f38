"""Format Monte Carlo estimates with their standard errors, and display results as tables."""

import shutil
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from math import ceil, floor, isnan, log10, sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pkteach.errors import InputError, validate_count, validate_finite, validate_non_negative

STANDARD_ERROR_NOTE = "± is one Monte Carlo standard error."
BOUND_NOTE = "< and > give a 95% bound, where an outcome occurred never or always."
LINE_WIDTH = 79


def monte_carlo_se(frequency: ArrayLike, replicates: int) -> Any:
    """Compute the standard error √(p(1 − p)/R) of a frequency p in R replicates.

    Args:
        frequency: The proportion p of the replicates, from 0 to 1, or an array of them.
        replicates: The number R of independent replicates.

    Returns:
        A float, or an array of the same shape as ``frequency``.

    Raises:
        InputError: If a frequency lies outside 0 to 1, or ``replicates`` is not a count.

    Examples:
        >>> round(monte_carlo_se(0.16, replicates=1000), 4)
        0.0116
    """
    validated_frequency = validate_non_negative("frequency", frequency)
    if (validated_frequency > 1).any():
        raise InputError(
            f"frequency must be a proportion from 0 to 1, but got {validated_frequency.max():g}"
        )
    standard_error = np.sqrt(
        validated_frequency * (1 - validated_frequency) / validate_count("replicates", replicates)
    )
    return standard_error if standard_error.ndim else float(standard_error)


def format_estimate(value: float, error: float, *, places: int | None = None) -> str:
    """Format an estimate and its standard error.

    Args:
        value: The estimate. NaN, for one that does not exist, is shown as a dash.
        error: Its standard error, in the same unit. It is omitted if it is zero or NaN.
        places: The number of decimals. By default both end at the error's second digit.
            More are shown if the error would otherwise read as zero.

    Returns:
        The text "value ± error".

    Examples:
        >>> format_estimate(0.021347, 0.00118)
        '0.0213 ± 0.0012'
        >>> format_estimate(0.021347, 0.00118, places=3)
        '0.021 ± 0.001'
    """
    if isnan(value):
        return "–"
    if not error > 0:
        return f"{value:.4g}"
    if places is None:
        places = max(_compute_decimals_to_first_digit(error) + 1, 0)
    elif round(error, places) == 0:
        places = _compute_decimals_to_first_digit(error)
    return f"{value:z.{places}f} ± {error:.{places}f}"


def format_mean(values: ArrayLike, *, places: int | None = None) -> str:
    """Format the mean of independent replicates and its Monte Carlo standard error, s/√R.

    Args:
        values: One number from each of the R replicates.
        places: The number of decimals, as in ``format_estimate``.

    Returns:
        The text "mean ± error".

    Raises:
        InputError: If a value is not finite, or there are fewer than two.

    Examples:
        >>> format_mean([0.1, 0.2, 0.3, 0.4])
        '0.250 ± 0.065'
    """
    finite_values = validate_finite("values", values)
    replicate_count = validate_count("the number of values", finite_values.size, minimum=2)
    return format_estimate(
        finite_values.mean(), finite_values.std(ddof=1) / sqrt(replicate_count), places=places
    )


class BoundText(str):
    """A formatted confidence bound on a proportion. A ``Table`` that has one adds a note."""


def format_share(share: float, replicates: int, *, percent: bool = False) -> str:
    """Format a proportion of replicates and its Monte Carlo standard error.

    At 0 or 1 the standard error is zero, which overstates the precision. The result is then the
    one-sided 95% bound: the p at which (1 − p)^R = 0.05, about 3/R, rounded outwards.

    Args:
        share: The proportion of the replicates, from 0 to 1. NaN is shown as a dash.
        replicates: The number R of independent replicates.
        percent: Whether to show it in per cent.

    Returns:
        The text "share ± error", "< bound" or "> bound".

    Raises:
        InputError: If ``share`` lies outside 0 to 1, or ``replicates`` is not a count.

    Examples:
        >>> format_share(0.16, 1000)
        '0.160 ± 0.012'
        >>> format_share(0, 1000), format_share(1, 1000, percent=True)
        ('< 0.003', '> 99.7%')
    """
    if isnan(share):
        return "–"
    standard_error = monte_carlo_se(share, replicates)
    percent_multiplier, decimal_places, percent_suffix = (100, 1, "%") if percent else (1, 3, "")
    if 0 < share < 1:
        return (
            format_estimate(
                percent_multiplier * share,
                percent_multiplier * standard_error,
                places=decimal_places,
            )
            + percent_suffix
        )
    distance_to_bound = percent_multiplier * (1 - 0.05 ** (1 / replicates))
    decimal_places = max(decimal_places, _compute_decimals_to_first_digit(distance_to_bound))
    distance_to_bound = ceil(distance_to_bound * 10**decimal_places) / 10**decimal_places
    inequality_sign, confidence_bound = (
        ("<", distance_to_bound) if share == 0 else (">", percent_multiplier - distance_to_bound)
    )
    return BoundText(f"{inequality_sign} {confidence_bound:.{decimal_places}f}{percent_suffix}")


def _compute_decimals_to_first_digit(number: float) -> int:
    """Return the decimal position of a positive number's first significant digit."""
    return -floor(log10(number))


def format_pvalue(pvalue: float) -> str:
    """Format a p-value for a sentence, as in "p = 0.04" or "p < 0.001"."""
    return "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.2g}"


def wrap_paragraph(text: str, indent: str = "") -> str:
    """Wrap a paragraph to the terminal's width, or to 79 characters if that is less.

    Args:
        text: The paragraph.
        indent: The prefix of each line after the first.

    Returns:
        The lines, joined by line breaks.

    Examples:
        >>> wrap_paragraph("No fit failed.")
        'No fit failed.'
    """
    width = min(shutil.get_terminal_size().columns, LINE_WIDTH)
    return textwrap.fill(text, width, subsequent_indent=indent)


def _format_columns(rows: list[list[str]]) -> str:
    """Align columns. If too wide for the terminal, split them recursively, repeating the labels."""
    column_widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    total_width = sum(column_widths) + 2 * (len(column_widths) - 1)
    if total_width > shutil.get_terminal_size().columns and len(column_widths) > 2:
        split_column_index = len(column_widths) // 2 + 1
        left_rows, right_rows = (
            [row[:split_column_index] for row in rows],
            [row[:1] + row[split_column_index:] for row in rows],
        )
        return f"{_format_columns(left_rows)}\n\n{_format_columns(right_rows)}"
    header_line, *body_lines = (
        "  ".join(
            [row[0].ljust(column_widths[0]), *map(str.rjust, row[1:], column_widths[1:])]
        ).rstrip()
        for row in rows
    )
    return "\n".join([header_line, "-" * total_width, *body_lines])


@dataclass(frozen=True, repr=False)
class Table:
    """A titled table, which shows as text in a terminal and as HTML in a notebook.

    Columns that do not fit the terminal's width continue below the others.

    Attributes:
        title: What the table shows.
        header: The heading of each column.
        rows: The cells. Each row starts with its label. Floats show four significant digits.
        notes: Paragraphs to put under the table.

    Examples:
        >>> Table("Chosen by AIC", ["model", "share"], [["ODE", format_share(0.87, 1000)]])
        Chosen by AIC
        model          share
        --------------------
        ODE    0.870 ± 0.011
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    notes: Sequence[str] = ()

    def _format_cells(self) -> list[list[str]]:
        return [
            [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row]
            for row in self.rows
        ]

    def _collect_notes(self) -> list[str]:
        if any(isinstance(cell, BoundText) for row in self.rows for cell in row):
            return [BOUND_NOTE, *self.notes]
        return list(self.notes)

    def __repr__(self) -> str:
        rows = [list(self.header), *self._format_cells()]
        return "\n".join(
            [
                wrap_paragraph(self.title),
                _format_columns(rows),
                *map(wrap_paragraph, self._collect_notes()),
            ]
        )

    def _repr_html_(self) -> str:
        head = "".join(f'<th scope="col">{escape(cell)}</th>' for cell in self.header)
        body_html = "".join(
            f'<tr><th scope="row" style="text-align:left">{escape(row_label)}</th>'
            + "".join(f"<td>{escape(cell)}</td>" for cell in cells)
            + "</tr>"
            for row_label, *cells in self._format_cells()
        )
        notes = "".join(f'<p class="pk-note">{escape(note)}</p>' for note in self._collect_notes())
        # The title stays outside the scrolling box, so that it wraps on a phone.
        return (
            f'<div class="pk-table tex2jax_ignore mathjax_ignore">'
            f'<p class="pk-title"><strong>{escape(self.title)}</strong></p>'
            f'<div style="overflow-x:auto" tabindex="0">'
            f'<table aria-label="{escape(self.title)}" style="white-space:nowrap;text-align:right">'
            f"<thead><tr>{head}</tr></thead><tbody>{body_html}</tbody></table></div>{notes}</div>"
        )


class Tabular:
    """A result whose text and HTML representations are those of its ``table()``."""

    def table(self) -> Table:
        """Return the result as a table."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()
