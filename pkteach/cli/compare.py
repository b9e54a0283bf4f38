"""``pkteach compare``: fit and rank the candidates on a user's file."""

from __future__ import annotations  # evaluating a result's type would import the fitter

import json
import sys
from argparse import Namespace
from math import isfinite
from pathlib import Path
from typing import Any

import pkteach as pk
from pkteach.cli import options


def add_to(commands: Any) -> None:
    """Add the ``compare`` subcommand to ``commands``."""
    parser = commands.add_parser(
        "compare",
        help="fit and rank the candidates on your own data",
        description="Fit ODE, SDE, mixed-effects and population models to a single-dose study, "
        "rank them, and test for process noise. The curve has one or two compartments, after a "
        "bolus, an infusion, or absorption that is first-order, lagged or by transit. Every row "
        "that is not used is counted.",
        epilog="Example: pkteach compare study.csv --filter dvid=1 --report study.html",
    )
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="CSV, TSV, space-aligned or .xlsx, with a row for each sample, in a tidy, R, NONMEM "
        "or Monolix layout; at most 5,000,000 rows and 500 MB",
    )
    options.add_reading_options(parser)
    options.add_fitting_options(parser, "auto, the simplest that fits and that the route allows")
    add_argument = parser.add_argument_group("output").add_argument
    add_argument("--json", action="store_true", help="print JSON, for scripts")
    add_argument(
        "--report", type=Path, metavar="FILE.html", help="add plots, tests and diagnostics"
    )
    add_argument(
        "--replicates", type=int, metavar="B", help="for the report's tests (default: up to 999)"
    )
    add_argument("--seed", type=int, default=1, help="for the report's simulations (default: 1)")
    parser.set_defaults(run=run_command)


def run_command(args: Namespace) -> int:
    """Print the comparison, and write the report if requested. Return 1 if a fit failed."""
    options.validate_output_path(args.report, (".html", ".htm"), args.file)
    options.validate_seed(args.seed)
    if args.replicates is not None:
        from pkteach.report.page import validate_replicates

        validate_replicates("--replicates", args.replicates)
    dataset = options.read_file(args)
    options.validate_fitting_options(args, dataset)
    comparison = pk.compare(
        dataset, mean=args.mean, population=True, **options.get_fitting_keywords(args)
    )
    output_text = (
        json.dumps(_serialise_comparison(comparison, dataset), indent=2)
        if args.json
        else str(comparison)
    )
    try:
        print(output_text, flush=True)
    finally:  # also on a broken pipe, so that a stale report is not mistaken for the new one
        if args.report:
            _write_report(comparison, args)
    return 0 if comparison.best else 1


def _write_report(comparison: pk.Comparison, args: Namespace) -> None:
    from pkteach.report import render_report

    report_html = render_report(
        comparison, title=args.file.name, replicates=args.replicates, rng=args.seed
    )
    args.report.write_text(report_html, encoding="utf-8")
    print(f"Wrote {args.report}", file=sys.stderr)


def _serialise_comparison(comparison: pk.Comparison, dataset: pk.data.FileData) -> dict[str, Any]:
    return {
        "version": pk.__version__,
        "n_subjects": dataset.n_subjects,
        "n_observations": dataset.n_observations,
        **dataset.to_record(),
        "n_subjects_fitted": comparison.data.n_subjects,
        "n_observations_fitted": comparison.data.n_observations,
        "verdict": comparison.verdict,
        "process_noise": _serialise_process_noise(comparison),
        "diagnostics": _serialise_diagnostics(comparison),
        "population": _serialise_population_fit(comparison),
        "mean": comparison.mean,
        "method": comparison.fitter.method,
        "criterion": comparison.criterion,
        "best": comparison.best,
        "fits": {
            name: {
                "mean": fit.mean,
                **{key: getattr(fit, key) for key in ("loglik", "aic", "bic", "bic_obs")},
                "held_out": _replace_nonfinite(comparison.held_out[name])
                if comparison.held_out
                else None,
                "n_parameters": fit.n_parameters,
                "variances": fit.estimates,
                "mean_parameters": {
                    parameter_name: _replace_nonfinite(parameter_value)
                    for parameter_name, parameter_value in fit.curve.parameters.items()
                },
                **{
                    key: getattr(fit, key) for key in ("at_zero", "converged", "unbounded", "flags")
                },
                **_serialise_pk_parameters(fit),
            }
            for name, fit in comparison.fits.items()
        },
        "notes": comparison.notes,
        "reading": comparison.reading,
    }


def _serialise_process_noise(result: pk.Comparison) -> dict[str, Any]:
    test = result.process_noise
    names = ("pvalue", "statistic", "mean", "misfit_pvalue", "reason", "is_claimed", "sigma2")
    return {
        **{name: getattr(test, name) for name in (*names, "excluded", "notes")},
        "upper_limit": None if test.upper_limit is None else _replace_nonfinite(test.upper_limit),
    }


def _serialise_diagnostics(comparison: pk.Comparison) -> dict[str, Any] | None:
    diagnosis = comparison.diagnosis
    if isinstance(diagnosis, str):
        return None
    check_pvalues = {check_name: check.pvalue for check_name, check in diagnosis.checks.items()}
    return {
        "candidate": diagnosis.fit.candidate,
        "pvalue": diagnosis.pvalue,
        "checks": check_pvalues,
        "is_informative": bool(diagnosis.is_informative),
    }


def _serialise_population_fit(result: pk.Comparison) -> dict[str, Any] | None:
    """Serialise the fit shown in the terminal, which under a poor --mean is not a ranked one."""
    fit, table = result.population_fit, result.parameter_table()
    if fit is None or table is None:
        return None
    return {
        "candidate": fit.candidate,
        "mean": fit.mean,
        **_serialise_pk_parameters(fit),
        "flags": fit.flags,
        "notes": table.notes,
    }


def _serialise_pk_parameters(fit: pk.Fit) -> dict[str, Any]:
    if not isinstance(fit, pk.PopulationFit):
        return {}
    records_by_parameter = {
        parameter_name: {
            "symbol": symbol,
            "estimate": _replace_nonfinite(parameter_estimate.estimate),
            "lower": _replace_nonfinite(parameter_estimate.lower),
            "upper": _replace_nonfinite(parameter_estimate.upper),
            "cv_percent": _replace_nonfinite(100 * parameter_estimate.cv),
        }
        for (parameter_name, parameter_estimate), (symbol, *_) in zip(
            fit.parameters.items(), fit.table().rows, strict=True
        )
    }
    return {
        "curve": fit.model.describe(fit.data.route),
        "pk_parameters": records_by_parameter,
        "correlation": fit.population.correlation,
        "flip_flop": fit.flip_flop and {k: _replace_nonfinite(v) for k, v in fit.flip_flop.items()},
        "has_ambiguous_rates": bool(fit.has_ambiguous_rates),
        "shrinkage": {k: _replace_nonfinite(v) for k, v in fit.shrinkage.items()},
    }


def _replace_nonfinite(value: float) -> float | None:
    """Return ``value``, or None for infinity and NaN, which JSON cannot represent."""
    return value if isfinite(value) else None
