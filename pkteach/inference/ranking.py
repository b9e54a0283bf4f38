"""Candidates fitted to one dataset, and the one that a criterion chooses."""

from dataclasses import dataclass
from typing import Any

from pkteach.fitting.fitter import Fitter
from pkteach.fitting.result import Fit
from pkteach.inference import CRITERIA
from pkteach.inference.criteria import UNDECIDED, apply_criterion
from pkteach.model.dataset import Dataset, Datasets
from pkteach.model.variances import COMPONENTS, LABELS
from pkteach.tables import Table, Tabular


@dataclass(frozen=True, repr=False)
class Ranking(Tabular):
    """The candidates' fits to one dataset. ``Comparison`` adds the interpretation."""

    fits: dict[str, Fit]
    best: str | None
    criterion: str
    held_out: dict[str, float] | None
    data: Dataset
    fitter: Fitter

    def table(self) -> Table:
        """Return the table of ``scores``."""
        return self.scores()

    def scores(self) -> Table:
        """Tabulate each candidate's scores; a dash marks a component that it does not estimate."""
        fits, bic_attribute = (
            self.fits.values(),
            "bic_obs" if self.criterion == "bic_obs" else "bic",
        )
        cells_by_heading: dict[str, list[Any]] = {
            "candidate": [LABELS[name] + (" ✓" if name == self.best else "") for name in self.fits],
            "log L": [f"{fit.loglik:.2f}" for fit in fits],
            "AIC": [f"{fit.aic:.2f}" for fit in fits],
            "BIC": [f"{getattr(fit, bic_attribute):.2f}" for fit in fits],
        }
        if self.held_out:
            cells_by_heading["held out"] = [
                f"{held_out_score:.2f}" for held_out_score in self.held_out.values()
            ]
        if any(fit.flags for fit in fits):
            cells_by_heading["flags"] = [", ".join(fit.flags) for fit in fits]
        for name, component in COMPONENTS.items():
            if any(name in fit.estimated for fit in fits):
                cells_by_heading[component.symbol] = [fit.estimates.get(name, "–") for fit in fits]
        study_size_text = f"{self.data.n_subjects:,} subjects, {self.data.n_observations:,} samples"
        if censored_count := int(self.data.censored.sum()):
            study_size_text += f" ({censored_count:,} censored)"
        rows = list(zip(*cells_by_heading.values(), strict=True))
        return Table(
            f"{study_size_text}; {self.fitter}", list(cells_by_heading), rows, self._build_notes()
        )

    def _build_notes(self) -> list[str]:
        notes = [
            f"✓ Chosen by {CRITERIA[self.criterion]}."
            if self.best
            else "No candidate is chosen: a fit failed, and it might have been the best."
        ]
        if self.fitter.population_candidates:
            notes.append("A population model has CVs in place of τ², and an additive error too.")
        if any(fit.unbounded for fit in self.fits.values()):
            notes.append(
                "An unbounded likelihood rises without limit as the variances vanish, because the "
                "mean can pass exactly through a lone sample at t = 0, or samples repeat exactly. "
                "The highest proper maximum is shown, if there is one. A known r² cures it."
            )
        return notes


def rank_candidates(
    data: Dataset, fitter: Fitter, fits: dict[str, Fit], criterion: str = "aic", fold_count: int = 5
) -> Ranking:
    """Rank ``fits``, which must include all the fitter's candidates, by ``criterion``."""
    ordered_fits = {candidate_name: fits[candidate_name] for candidate_name in fitter.candidates}
    batch_fits_by_candidate = {
        candidate_name: fit.batch for candidate_name, fit in ordered_fits.items()
    }
    criterion_choice = apply_criterion(
        fitter, batch_fits_by_candidate, criterion, Datasets.from_dataset(data), fold_count
    )
    best_candidate_name = (
        None
        if criterion_choice.chosen[0] == UNDECIDED
        else fitter.candidates[criterion_choice.chosen[0]]
    )
    scores_by_candidate = dict(
        zip(ordered_fits, (-criterion_choice.cost[:, 0]).tolist(), strict=True)
    )
    return Ranking(
        ordered_fits,
        best_candidate_name,
        criterion,
        scores_by_candidate if criterion == "heldout" else None,
        data,
        fitter,
    )
