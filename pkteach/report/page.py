"""Assemble the report's sections into a page."""

from collections.abc import Iterator
from html import escape
from importlib.resources import files
from string import Template

import numpy as np

import pkteach as pk
from pkteach.comparison.verdict import MAX_DIAGNOSTIC_SAMPLES
from pkteach.errors import validate_count
from pkteach.progress import iter_with_progress
from pkteach.report import population, sections
from pkteach.report.markup import render_bullet_list, render_paragraph

MAX_SAMPLES_FOR_FULL_BOOTSTRAP, MAX_PARAMETERS_FOR_FULL_BOOTSTRAP = 300, 3


def validate_replicates(name: str, replicates: int) -> int:
    """Return ``replicates`` if a report's tests can use that many; ``name`` is for the error."""
    return validate_count(name, replicates, minimum=19, maximum=100_000)


def render_report(
    result: pk.Comparison, *, title: str, replicates: int | None = None, rng: int = 1
) -> str:
    """Render a comparison as HTML, with its plots, intervals, tests and diagnostics.

    Args:
        result: from ``pk.compare``.
        title: the page's heading.
        replicates: for each bootstrap test; by default 999, or 199 for over 300 samples or a
            curve of over 3 parameters.
        rng: the seed of the tests and of the predictive check.

    Returns:
        The HTML of a page that needs no other file and no network.
    """
    subsample = result.data.sample_subjects(MAX_DIAGNOSTIC_SAMPLES)
    if replicates is None:
        pair = result.process_noise.tested_pair
        is_costly = subsample.n_observations > MAX_SAMPLES_FOR_FULL_BOOTSTRAP or (
            pair and len(pair.ode.model.parameter_names) > MAX_PARAMETERS_FOR_FULL_BOOTSTRAP
        )
        replicates = 199 if is_costly else 999
    replicates = validate_replicates("replicates", replicates)
    subsample_note = ""
    if subsample is not result.data:
        subsample_note = (
            f" ({subsample.n_subjects:,} of the {result.data.n_subjects:,} subjects, "
            "drawn at random)"
        )
    fragments_by_heading = {
        "Where does the curve miss?": population.render_misfit(result),
        "What was read": sections.render_data_summary(result),
        "Clearance, volume and half-life": population.render_population_parameters(result),
        "Does the population model predict the samples?": population.render_goodness_of_fit(result),
        "The ranking": sections.render_ranking(result),
        f"Does the best model fit?{subsample_note}": sections.render_diagnostics(result, rng),
        f"How large are the variances?{subsample_note}": sections.render_profile_intervals(result),
        f"Bootstrap tests{subsample_note}": sections.render_bootstrap_tests(
            result, replicates, rng
        ),
        f"Does the mean matter?{subsample_note}": sections.render_mean_sensitivity(
            result, subsample
        ),
    }
    rendered_sections = iter_with_progress(
        (
            _render_section(*heading_and_fragments)
            for heading_and_fragments in fragments_by_heading.items()
        ),
        len(fragments_by_heading),
    )
    template = Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.substitute(
        title=escape(title),
        verdict=render_bullet_list(result.verdict),
        sections="\n".join(rendered_sections),
        record=f"pkteach {pk.__version__}, numpy {np.__version__}, seed {rng}",
    )


def _render_section(heading: str, html_fragments: Iterator[str]) -> str:
    """Render a section, unless it is empty. An ``InputError`` ends it, and states the cause."""
    rendered_fragments = []
    try:
        for fragment in html_fragments:
            rendered_fragments.append(fragment)  # noqa: PERF402 (keep those before an error)
    except pk.InputError as error:
        rendered_fragments.append(render_paragraph(f"Not available: {error}."))
    if not rendered_fragments:
        return ""
    return f"<section><h2>{escape(heading)}</h2>{''.join(rendered_fragments)}</section>"
