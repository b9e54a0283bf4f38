"""The held-out log score: cross-validation over subjects."""

from dataclasses import replace

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import InputError, validate_count
from pkteach.fitting.batch import fit_batch, list_estimators
from pkteach.fitting.fitter import Fitter
from pkteach.model.dataset import Datasets


def compute_held_out_scores(fitter: Fitter, batch: Datasets, folds: int) -> dict[str, Array]:
    """Sum log p(subject | a fit to the other folds) over the subjects.

    Whole subjects are held out, since a subject's earlier samples would reveal its b and W.
    Each fold is optimised from scratch, so the held-out subjects do not influence its fit.

    Args:
        fitter: the design, the candidates and how they are fitted.
        batch: the datasets.
        folds: the number of groups, to which subjects are assigned round-robin. It is capped at
            the number of subjects.

    Returns:
        Each candidate's score for each dataset; higher is better. It is NaN if a fit failed.

    Raises:
        InputError: if a fold's training subjects cannot identify a candidate.

    Examples:
        >>> import pkteach as pk
        >>> from pkteach.fitting.fitter import make_fitter
        >>> design = pk.Design([1, 2, 4, 8], 20)
        >>> y = pk.draw(design, pk.Variances(tau2=0.09, r2=0.04), 2, rng=1).y
        >>> fitter = make_fitter(design, "linear", ["ode", "me_ode"], "ml", None)
        >>> scores = compute_held_out_scores(fitter, Datasets(y, None), folds=5)
        >>> {name: score.round(1) for name, score in scores.items()}
        {'ode': array([-14. , -41.7]), 'me_ode': array([-5.4, -7.8])}
    """
    design = fitter.design
    folds = min(validate_count("folds", folds, minimum=2), design.n_subjects)
    if folds < 2:
        raise InputError(
            f"holding out whole subjects needs at least two of them, but got {design.n_subjects}"
        )
    scores_by_candidate = {
        candidate_name: np.zeros(len(batch.y)) for candidate_name in fitter.candidates
    }
    batch = batch._replace(y=np.asfortranarray(batch.y))  # so that a fold's samples are whole rows
    for fold_index in range(folds):
        is_subject_held_out = np.arange(design.n_subjects) % folds == fold_index
        try:
            training_fitter = replace(fitter, design=design.select_subjects(~is_subject_held_out))
        except InputError as error:
            raise InputError(f"with fold {fold_index + 1} of {folds} held out, {error}") from None
        training_fits = fit_batch(
            training_fitter, batch.select_samples(~is_subject_held_out[design.subject])
        )
        held_out_design, test_batch = (
            design.select_subjects(is_subject_held_out),
            batch.select_samples(is_subject_held_out[design.subject]),
        )
        for estimator in list_estimators(fitter, test_batch):
            with np.errstate(all="ignore"):
                loglik_by_candidate = estimator.evaluate_loglik(
                    training_fits, held_out_design, test_batch
                )
            for candidate_name, loglik in loglik_by_candidate.items():
                # A fit with r² = 0 gives zero density to a pair of tied samples that differ.
                scores_by_candidate[candidate_name] += np.where(
                    training_fits[candidate_name].converged, np.fmax(loglik, -np.inf), np.nan
                )
    return scores_by_candidate
