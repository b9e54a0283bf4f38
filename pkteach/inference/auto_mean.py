"""Build the fitter for a dataset, resolving ``mean="auto"``."""

from collections.abc import Iterable

from pkteach.errors import InputError
from pkteach.fitting.fitter import Fitter, make_fitter, validate_method, validate_r2
from pkteach.inference.choose_mean import choose_mean
from pkteach.inference.process_noise import run_process_noise_test
from pkteach.model.dataset import Dataset, validate_dataset
from pkteach.model.kinetics import Curve
from pkteach.model.means import is_auto_mean
from pkteach.model.variances import MODELS, validate_candidates


def make_fitter_for_data(
    data: Dataset,
    candidates: Iterable[str],
    mean: str | Curve,
    method: str,
    r2: float | None,
    without: Iterable[str] = (),
) -> Fitter:
    """Make a fitter for one model family, resolving ``"auto"`` for that family alone."""
    data, candidate_names = validate_dataset(data), validate_candidates(candidates)
    if is_auto_mean(mean) and MODELS[candidate_names[0]].population:
        process_noise_test = run_process_noise_test(data, validate_r2(r2))
        if process_noise_test.mean is None:
            raise InputError(process_noise_test.reason)
        mean = process_noise_test.mean
    elif is_auto_mean(mean):
        mean = choose_mean(data, validate_method(method)).mean
    return make_fitter(data.design, mean, candidate_names, method, r2, without=without)
