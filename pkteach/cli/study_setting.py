"""The design and truth that ``pkteach study`` simulates, from options or from fits to a file."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

import numpy as np

import pkteach as pk
from pkteach.cli import options
from pkteach.errors import InputError, validate_count, validate_non_negative, validate_positive
from pkteach.model.design import MAX_OBSERVATIONS
from pkteach.model.population import Population
from pkteach.model.structural import PARAMETERS, STRUCTURAL_MODELS
from pkteach.number_parsing import parse_number_list

VARIANCE_NAMES = ("tau2", "sigma2", "r2")
CURVE_CLASS_BY_MEAN: dict[str, Callable[..., Any]] = {
    "linear": pk.Bolus,
    "oral": pk.Oral,
    "biexponential": pk.Biexponential,
}
MAX_FILE_SUBJECTS = 1_000_000  # to which a file's design can be resized


def add_design_options(parser: ArgumentParser) -> None:
    """Add the options that specify the design and the true parameters to ``parser``."""
    add_argument = parser.add_argument_group("design and truth").add_argument
    add_argument("--times", nargs="+", metavar="T", help="sampling times since the dose")
    add_argument("--subjects", type=int, metavar="N", help="the number of subjects")
    add_argument("--tau2", type=float, help="variance of log concentration between subjects")
    add_argument("--sigma2", type=float, help="variance that process noise adds per unit of time")
    add_argument("--r2", type=float, help="variance of measurement error in log concentration")
    add_argument(
        "--kinetics",
        nargs="+",
        default=[],
        metavar="NAME=VALUE",
        help="the true curve: those parameters that --mean has (default: "
        + " ".join(f"{name}={parameter.default:g}" for name, parameter in PARAMETERS.items())
        + ", or a file's population fit). Or else volume and k for linear; volume, k and ka for "
        "oral; a1, k1, a2 and k2 for biexponential (its default: a1=0.08 k1=1.5 a2=0.02 k2=0.15). "
        "An infusion needs --duration",
    )
    add_argument = parser.add_argument_group(
        "a population as the truth, in place of --tau2"
    ).add_argument
    add_argument("--population", action="store_true", help="subjects have their own parameters")
    add_argument(
        "--cv",
        nargs="+",
        default=[],
        metavar="NAME=RATIO",
        help="their coefficients of variation (default: "
        + " ".join(f"{name}={getattr(Population, f'cv_{name}'):g}" for name in PARAMETERS)
        + ")",
    )
    add_argument("--correlation", type=float, help="of log CL with log V (default: 0)")
    add_argument(
        "--a2", type=float, help="variance of additive error, after a dose of 100 (default: 0)"
    )


def build_keywords_from_options(args: Namespace) -> dict[str, Any]:
    """Build the keywords of ``selection_study`` for a design given on the command line."""
    is_population = _is_population_requested(args)
    required_options = ("times", "subjects", *(("r2",) if is_population else VARIANCE_NAMES))
    if missing_options := [
        f"--{option_name}" for option_name in required_options if getattr(args, option_name) is None
    ]:
        raise InputError(f"give a file of data, or else {', '.join(missing_options)}")
    mean = "infusion" if args.mean == "auto" and args.duration is not None else args.mean
    true_curve, times = _build_curve(mean, args.kinetics), _parse_times(args.times)
    _validate_study_size(args.subjects, len(times), is_population)
    design = pk.Design(times, args.subjects, duration=args.duration, route=args.route)
    if mean in STRUCTURAL_MODELS:
        needs_duration = STRUCTURAL_MODELS[mean].input.needs_duration
        if needs_duration and args.duration is None and true_curve.duration is None:
            raise InputError(f"--mean {mean} needs the infusion's duration: add --duration TIME")
        if args.duration is not None and not needs_duration:
            raise InputError(f"--duration is for an infusion, but --mean is {mean}")
    study_keywords = {"design": design, "curve": true_curve}
    if is_population:
        return (
            study_keywords
            | _build_population_keywords(args, Population(lloq=args.lloq))
            | {"mean": args.mean}
        )
    if args.lloq is not None:
        raise InputError("without a file, --lloq needs --population")
    return study_keywords | {
        "truth": pk.Variances(**_get_specified_options(args, VARIANCE_NAMES)),
        "mean": args.mean,
    }


def build_keywords_from_file(args: Namespace) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Build the keywords of ``selection_study`` from a file's design and fits, with notes.

    The truth is a population if that describes the file best, unless an option overrides it.
    """
    dataset, is_population = options.read_file(args), _is_population_requested(args)
    _validate_file_options(args, dataset, is_population)
    comparison = pk.compare(
        dataset, mean=args.mean, population=args.tau2 is None, **options.get_fitting_keywords(args)
    )
    if comparison.best is None:
        raise InputError("a fit to this file failed: see pkteach compare, or try another --mean")
    is_population = is_population or comparison.best in pk.POPULATION_CANDIDATES
    study_keywords: dict[str, Any] = {
        "design": _resize_design(comparison.data.design, args, is_population)
    }
    if is_population:
        truth_fit = comparison.fits.get("pop_sde")
        if not isinstance(truth_fit, pk.PopulationFit):
            raise InputError(comparison.process_noise.reason or "a population needs --method ml")
        study_keywords |= _build_population_keywords(args, truth_fit.population)
    else:
        truth_fit, variance_overrides = (
            comparison.fits["me_sde"],
            _get_specified_options(args, VARIANCE_NAMES),
        )
        candidates = options.get_fitting_keywords(args)["candidates"]
        true_variances_list = [
            replace(comparison.fits[candidate_name].variances, **variance_overrides).under(
                candidate_name
            )
            for candidate_name in candidates
        ]
        # A fit with a variance at zero is a smaller candidate's fit, so it needs no row of its own.
        variances_by_label = {
            true_variances.label: true_variances for true_variances in reversed(true_variances_list)
        }
        study_keywords["scenarios"] = [
            variances_by_label[candidate_name]
            for candidate_name in candidates
            if candidate_name in variances_by_label
        ]
    true_curve = (
        _override_fitted_curve(truth_fit, args.kinetics) if args.kinetics else truth_fit.curve
    )
    notes = ["", *comparison.notes]
    if isinstance(truth_fit, pk.PopulationFit) and comparison.process_noise.reason:
        notes.append(f"This truth is unlike the file: {comparison.process_noise.reason}.")
    return study_keywords | {"curve": true_curve, "mean": comparison.mean}, tuple(notes)


def _validate_file_options(args: Namespace, data: pk.Dataset, is_population: bool) -> None:
    """Raise ``InputError`` for each invalid option that can be detected without a fit."""
    options.validate_fitting_options(args, data)
    _resolve_subject_count(data.design, args, is_population)
    if args.times:
        pk.Design(_parse_times(args.times), 1)
    pk.Variances(**_get_specified_options(args, VARIANCE_NAMES))
    _build_population_keywords(args, Population())
    if not args.kinetics:
        return
    if data.dose is None:
        raise InputError("--kinetics needs doses, and the file has none: add --assume-dose AMOUNT")
    names = [*PARAMETERS, *(name for mean in CURVE_CLASS_BY_MEAN for name in _list_fields(mean))]
    values = _parse_assignments("--kinetics", args.kinetics, list(dict.fromkeys(names)))
    for name, value in values.items():
        validate = validate_positive if name in PARAMETERS else validate_non_negative
        validate(f"--kinetics {name}", value)


def _resolve_subject_count(design: pk.Design, args: Namespace, is_population: bool) -> int:
    """Return the number of subjects to simulate on a file's ``design``, if within the limits."""
    subject_count = design.n_subjects
    if args.subjects is not None:
        subject_count = validate_count("--subjects", args.subjects, maximum=MAX_FILE_SUBJECTS)
    samples_per_subject = len(_parse_times(args.times)) if args.times else design.counts.mean()
    _validate_study_size(subject_count, samples_per_subject, is_population)
    return subject_count


def _validate_study_size(
    subject_count: int, samples_per_subject: float, is_population: bool
) -> None:
    """Raise ``InputError`` if a dataset would have too many samples, before it is allocated."""
    from pkteach.inference.replicates import MAX_POPULATION_SAMPLES

    sample_count = validate_count("--subjects", subject_count) * samples_per_subject
    max_sample_count = MAX_POPULATION_SAMPLES if is_population else MAX_OBSERVATIONS
    if sample_count > max_sample_count:
        raise InputError(
            f"a {'population ' if is_population else ''}study has at most {max_sample_count:,} "
            f"samples, but {subject_count:,} subjects give {sample_count:,.0f}: use --subjects "
            f"{int(max_sample_count / samples_per_subject)} or fewer"
        )


def _is_population_requested(args: Namespace) -> bool:
    is_requested = bool(
        args.population or args.cv or _get_specified_options(args, ("correlation", "a2"))
    )
    if is_requested and args.tau2 is not None:
        raise InputError("a population varies by --cv, so leave out --tau2")
    return is_requested


def _build_population_keywords(args: Namespace, base_population: Population) -> dict[str, Any]:
    """Return all six candidates, and scenarios without and, if σ² > 0, with process noise."""
    cv_overrides = {
        f"cv_{parameter_name}": cv_value
        for parameter_name, cv_value in _parse_assignments(
            "--cv", args.cv, list(PARAMETERS)
        ).items()
    }
    true_population = replace(
        base_population,
        **cv_overrides,
        **_get_specified_options(args, ("sigma2", "r2", "a2", "correlation")),
    )
    return {
        "scenarios": list(dict.fromkeys([true_population.under("pop_ode"), true_population])),
        "candidates": options.get_fitting_keywords(args)["candidates"] + pk.POPULATION_CANDIDATES,
    }


def _get_specified_options(args: Namespace, option_names: Collection[str]) -> dict[str, Any]:
    return {
        option_name: getattr(args, option_name)
        for option_name in option_names
        if getattr(args, option_name) is not None
    }


def _parse_assignments(
    option: str, name_value_pairs: list[str], allowed_names: Sequence[str]
) -> dict[str, float]:
    """Parse ``name_value_pairs`` such as k=0.1, whose names must be among ``allowed_names``."""
    with suppress(ValueError):
        values_by_name = {
            parameter_name.lower(): float(value_text)
            for parameter_name, value_text in (
                name_value_pair.split("=") for name_value_pair in name_value_pairs
            )
        }
        if set(values_by_name) <= set(allowed_names):
            return values_by_name
    raise InputError(
        f"{option} takes values of {', '.join(allowed_names)}, such as {allowed_names[1]}=0.1; "
        f"got {' '.join(name_value_pairs)!r}"
    )


def _list_fields(mean: str) -> list[str]:
    """List the parameters of the curve class of ``mean``, which are rates and not clearances."""
    return [field.name for field in fields(CURVE_CLASS_BY_MEAN[mean]())]


def _list_assigned_names(assignments: list[str]) -> set[str]:
    return {text.partition("=")[0].lower() for text in assignments}


def _build_curve(mean: str, kinetics: list[str]) -> Any:
    """Build the curve of ``mean``, or a bolus for a free shape, with the values of ``kinetics``."""
    model = STRUCTURAL_MODELS.get(mean, STRUCTURAL_MODELS["linear"])
    names = [*model.parameter_names, *(["duration"] if model.input.needs_duration else [])]
    if model.name in CURVE_CLASS_BY_MEAN:
        field_names, assigned_names = _list_fields(model.name), _list_assigned_names(kinetics)
        if assigned_names <= set(field_names):
            values = _parse_assignments("--kinetics", kinetics, field_names)
            return CURVE_CLASS_BY_MEAN[model.name](**values)
        if not assigned_names <= set(names):
            raise InputError(
                f"for the {model.name} curve, --kinetics takes values of {', '.join(names)}, or "
                f"else of {', '.join(field_names)}; got {' '.join(kinetics)!r}. Another --mean "
                "has other parameters"
            )
    return pk.Compartmental(model.name, **_parse_assignments("--kinetics", kinetics, names))


def _override_fitted_curve(fit: pk.Fit, kinetics: list[str]) -> Any:
    """Return a curve with the values of ``kinetics``, and a population ``fit``'s other values."""
    model, assigned_names = STRUCTURAL_MODELS.get(fit.mean), _list_assigned_names(kinetics)
    if model is None or assigned_names <= set(model.parameter_names):
        if not isinstance(fit, pk.PopulationFit):
            return _build_curve(fit.mean, kinetics)
        estimates = [
            f"{name}={fit.parameters[name].estimate}" for name in fit.model.parameter_names
        ]
        return _build_curve(fit.mean, estimates + kinetics)
    # The parameters of first-order absorption may replace any curve that is fitted to oral data.
    is_first_order = model.input.route == "oral" and assigned_names <= set(_list_fields("oral"))
    return _build_curve("oral" if is_first_order else fit.mean, kinetics)


def _resize_design(design: pk.Design, args: Namespace, is_population: bool) -> pk.Design:
    """Return ``design`` with ``args.times``, or its schedules cycled over ``args.subjects``."""
    subject_count, time_arguments = _resolve_subject_count(design, args, is_population), args.times
    source_subject_indices = np.arange(subject_count) % design.n_subjects
    subject_doses = None if design.dose is None else design.dose[source_subject_indices]
    duration = None if design.duration is None else design.duration[source_subject_indices]
    if time_arguments:
        return pk.Design(
            _parse_times(time_arguments),
            subject_count,
            subject_doses,
            duration=duration,
            route=design.route,
        )
    schedules = np.split(design.time, design.first_sample_indices[1:])
    return pk.Design(
        [schedules[source_subject_index] for source_subject_index in source_subject_indices],
        dose=subject_doses,
        duration=duration,
        route=design.route,
    )


def _parse_times(time_arguments: list[str]) -> list[float]:
    try:
        return parse_number_list(" ".join(time_arguments))
    except InputError as error:
        raise InputError(f"--times: {error}") from None
