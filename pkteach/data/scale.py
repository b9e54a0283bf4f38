"""Detection of a column of values that holds logs rather than concentrations."""

import re
from contextlib import suppress

import numpy as np

from pkteach.array_types import Array
from pkteach.data.remedies import RemediableError, Remedy
from pkteach.data.rows import Rows
from pkteach.errors import InputError
from pkteach.model.dataset import Dataset

MAX_PLAUSIBLE_LOG = 20  # of a concentration of 500 million units
LOG_NAME_PATTERN = r"(?i).*((?<![a-z])(log|ln)|(log|ln)(?![a-z])).*|dvl|ldv"
MAX_FITTED_SUBJECTS = 24
MIN_LOGLIK_GAIN, MIN_LOGLIK_GAIN_PER_SAMPLE = 8, 0.12


def check_scale(rows: Rows, dose: Array) -> None:
    """Raise if the value column appears to hold logs, or holds logs to base 10."""
    name = rows.get_column("value").name
    mask = rows.is_sample & (rows.censoring_code == 0) & (rows.time > 0)
    values = rows.value[mask]
    if rows.options.log and values.max(initial=0) > 100:
        raise InputError(f"the column {name} reaches {values.max():g}, too much for a log")
    units = [text for unit in rows.find_unused_by_role("unit") for text in unit.count_labels(mask)]
    is_base_10 = re.search("(?i)log_?10", " ".join([name, *units]))
    if not (values.size and (rows.options.log is None or (rows.options.log and is_base_10))):
        return
    minimum, median, maximum = np.quantile(values, [0, 0.5, 1])
    midrange = (minimum + maximum) / 2
    linear_scale_column_names = [
        column.name
        for column in rows.find_unused_by_role("value")
        if ((numbers := column.parse_numbers()[mask]) > 0).all()
        and any(np.allclose(log(numbers), values, atol=0.01) for log in (np.log, np.log10))
    ]
    # Noise takes concentrations only just below zero, and a lone -1 is a code.
    negatives, has_many_samples = np.unique(values[values < 0]), values.size >= 20
    has_negatives = negatives.size > 1 or (has_many_samples and (negatives % 1).any())
    if linear_scale_column_names:
        evidence = f"they are the logs of {linear_scale_column_names[0]}"
    elif any(re.fullmatch(LOG_NAME_PATTERN, text) for text in (name, *units)):
        evidence = "its name or unit says so"
    elif has_negatives and (minimum < -0.15 * maximum or (has_many_samples and median > midrange)):
        evidence = f"they go as far below zero as {minimum:g}"
    elif has_many_samples and 3 < maximum < min(MAX_PLAUSIBLE_LOG, 2 * minimum):
        evidence = f"they only range from {minimum:g} to {maximum:g}"
    elif loglik_gain := _compare_scales(rows, mask, dose):
        evidence = f"read as logs, they have a log-likelihood that is higher by {loglik_gain:.0f}"
    else:
        return
    cause = f"the column {name} seems to hold logs: {evidence}"
    if linear_scale_column_names or is_base_10:
        remedy = Remedy("read the concentrations", "value", linear_scale_column_names)
        raise RemediableError(f"{cause}. Give concentrations, or their natural logs", remedy)
    raise RemediableError(
        cause,
        Remedy("read them as natural logs", "log", [True]),
        Remedy("read them as concentrations", "log", [False]),
    )


def _compare_scales(rows: Rows, mask: Array, dose: Array) -> float:
    """Return the log-likelihood that reading the values as logs gains, or 0 if it is not clear.

    Each reading gets a log-linear decline, from the peak and then over the later half of the
    samples. Both likelihoods are densities of the recorded values.
    """
    median_value, max_value = np.quantile(rows.value[mask], [0.5, 1])
    # Most concentrations lie far under the highest, and logs do not accumulate at zero.
    has_zero_plateau = np.mean(np.abs(rows.value[mask]) < 0.05 * max_value) > 0.05
    if max_value >= min(MAX_PLAUSIBLE_LOG, 2 * median_value) or has_zero_plateau:
        return 0
    from pkteach.fitting.batch import fit_many  # slow to import, and seldom needed

    # Under saturated elimination, concentrations too fall linearly, but to zero.
    factor = 2 if rows.value[mask].min() < 0.03 * max_value else 1
    fitted_subject_ids = sorted(rows.list_subject_ids(mask))[:MAX_FITTED_SUBJECTS]
    mask = mask & np.isin(rows.subject_names, fitted_subject_ids)[rows.subject_index]
    mask &= rows.value > 0.1 * max_value  # additive error near zero would favour logs
    is_peak = mask & (rows.value == rows.compute_subject_max(rows.value, mask))
    for cutoff_time_samples in (is_peak, mask) if mask.any() else ():
        late = mask & (rows.time >= np.median(rows.time[cutoff_time_samples]))
        subject, doses = rows.subject_index[late], np.nan_to_num(dose[late], nan=1)
        with suppress(InputError):  # the design cannot identify the model
            data = Dataset(subject=subject, time=rows.time[late], y=rows.value[late], dose=doses)
            readings = np.array([data.y, np.log(data.y)])
            loglik = fit_many(data.design, readings, candidates=["me_sde"])["me_sde"].loglik
            loglik_gain = loglik[0] - (loglik[1] - readings[1].sum())
            if loglik_gain > factor * max(MIN_LOGLIK_GAIN, MIN_LOGLIK_GAIN_PER_SAMPLE * late.sum()):
                return float(loglik_gain)
    return 0
