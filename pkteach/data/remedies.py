"""The reader's options, and errors that suggest only remedies verified on the same table."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from pkteach.errors import InputError

MAX_TRIALS = 16  # per remedy: each trial reads the whole table again
# Only the user can decide these, so none is added to another remedy.
JUDGEMENT_OPTIONS = ("lloq", "ignore", "reused_ids")


@dataclass(frozen=True)
class Options:
    """Options for reading a table. :func:`pkteach.read_data` describes each."""

    subject: str | None = None
    time: str | None = None
    value: str | None = None
    dose: str | None = None
    log: bool | None = None
    filter: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    first_dose: bool = False
    reused_ids: bool | None = None
    route: str | None = None
    duration: float | None = None
    assume_dose: float | None = None
    lloq: float | None = None

    def add_option(self, name: str, value: Any) -> "Options":
        """Return a copy with option ``name`` set to ``value``, or extended by it if a tuple."""
        if isinstance(current_value := getattr(self, name), tuple):
            value = tuple(dict.fromkeys((*current_value, value)))
        return replace(self, **{name: value})


@dataclass(frozen=True)
class Remedy:
    """A possible fix for an error: to ``purpose``, set option ``name`` to one of ``values``."""

    purpose: str
    name: str
    values: Sequence[object]


class RemediableError(InputError):
    """A table that cannot be read with the current options, and the remedies to try."""

    def __init__(self, cause: str, *remedies: Remedy) -> None:
        super().__init__(cause)
        self.remedies = remedies


def read_or_suggest_remedies[Result](read: Callable[[Options], Result], options: Options) -> Result:
    """Return ``read(options)``, or raise an ``InputError`` that lists each successful remedy."""
    try:
        return read(options)
    except RemediableError as error:
        advice_by_purpose: dict[str, str] = {}
        failure_messages: list[str] = []
        for remedy in error.remedies:
            remedy_trials = islice(_try_remedy(read, options, remedy), MAX_TRIALS)
            for trial, remedy_purposes, trial_error in remedy_trials:
                purpose = ", and ".join(remedy_purposes)
                if trial_error is None:
                    changes = {k: v for k, v in vars(trial).items() if v != vars(options)[k]}
                    # Skip a chain of remedies whose last steps already suffice.
                    if not purpose.endswith(tuple(advice_by_purpose)):
                        advice_by_purpose[purpose] = format_options(**changes)
                    break
                if trial_error[:30] != str(error)[:30]:
                    failure_messages.append(f"It would not be enough to {purpose}: {trial_error}")
        advice_list = [f"To {purpose}, use {text}" for purpose, text in advice_by_purpose.items()]
        sentences = [str(error), *(advice_list or failure_messages[-1:])]
        raise InputError(". ".join(text.rstrip(".") for text in sentences)) from None


def _try_remedy(
    read_with_options: Callable[[Options], object],
    options: Options,
    remedy: Remedy,
    purposes: Sequence[str] = (),
) -> Iterator[tuple[Options, Sequence[str], str | None]]:
    """Yield (options, purposes, error message or None) for each trial of ``remedy``.

    The remedies of a trial's error are tried recursively, unless it is an error already seen.
    """
    purposes = (*purposes, remedy.purpose)
    for option_value in remedy.values:
        if (trial_options := options.add_option(remedy.name, option_value)) == options:
            continue
        try:
            read_with_options(trial_options)
        except InputError as error:
            yield trial_options, purposes, str(error)
            remedies = error.remedies if isinstance(error, RemediableError) else ()
            is_repeated = any(follow_up_remedy.purpose in purposes for follow_up_remedy in remedies)
            for next_remedy in remedies:
                if not is_repeated and next_remedy.name not in JUDGEMENT_OPTIONS:
                    yield from _try_remedy(read_with_options, trial_options, next_remedy, purposes)
        else:
            yield trial_options, purposes, None


def format_options(**options: Any) -> str:
    """Format options as command-line arguments and as Python keywords.

    Examples:
        >>> print(format_options(filter=("time<=12",), log=True))
        --filter 'time<=12' --log (in Python, filter='time<=12', log=True)
    """
    cli_arguments, python_keywords = [], []
    for option_name, value in options.items():
        cli_flag_name = option_name.replace("_", "-")
        values = list(value) if isinstance(value, tuple) else [value]
        if isinstance(value, bool):
            cli_arguments.append(f"--{cli_flag_name}" if value else f"--no-{cli_flag_name}")
        else:
            cli_arguments += [f"--{cli_flag_name} {shlex.quote(str(item))}" for item in values]
        python_keywords.append(f"{option_name}={values[0] if len(values) == 1 else values!r}")
    return f"{' '.join(cli_arguments)} (in Python, {', '.join(python_keywords)})"


def format_truncated_list(items: Iterable[object], max_items: int = 12) -> str:
    """Join the first ``max_items`` items with commas, and append the number omitted."""
    all_items = list(items)
    joined_items = ", ".join(str(item)[:60] for item in all_items[:max_items])
    omitted_count = len(all_items) - max_items
    return f"{joined_items} and {omitted_count:,} more" if omitted_count > 0 else joined_items
