"""The sensitivity of the chosen candidate to the choice of mean."""

from collections.abc import Iterable
from dataclasses import dataclass

from pkteach.errors import InputError, validate_choices
from pkteach.fitting.fitter import make_fitter, supports_mean, validate_r2
from pkteach.fitting.single_dataset import fit_candidates
from pkteach.inference.ranking import Ranking, rank_candidates
from pkteach.model.dataset import Dataset, validate_dataset
from pkteach.model.means import MEANS
from pkteach.model.variances import CANDIDATES, LABELS, SYMBOLS, validate_candidates
from pkteach.tables import Table, Tabular


@dataclass(frozen=True, repr=False)
class Sensitivity(Tabular):
    """The result of ``mean_sensitivity``.

    Attributes:
        comparisons: the ``fits`` and the ``best`` under each mean.
        refused: why each of the other means could not be fitted.
    """

    comparisons: dict[str, Ranking]
    refused: dict[str, str]

    def table(self) -> Table:
        """Tabulate the chosen candidate under each mean, with its AIC and variances."""
        fitter = next(iter(self.comparisons.values())).fitter
        rows = [
            [mean_name, *_format_choice_cells(ranking, fitter.components)]
            for mean_name, ranking in self.comparisons.items()
        ]
        notes = [
            f"No {mean_name} mean: {refusal_reason}."
            for mean_name, refusal_reason in self.refused.items()
        ]
        header = [
            "mean",
            "chosen",
            "AIC",
            *(SYMBOLS[component_name] for component_name in fitter.components),
        ]
        return Table("The choice by AIC under each mean", header, rows, notes)


def _format_choice_cells(ranking: Ranking, component_names: tuple[str, ...]) -> list[str]:
    """Format the label, AIC and variances of a ranking's choice."""
    if ranking.best is None:
        return ["a fit failed", "–", *("–" for _ in component_names)]
    chosen_fit = ranking.fits[ranking.best]
    estimate_text_by_component = {
        component_name: f"{getattr(chosen_fit.variances, component_name):.3g}"
        for component_name in component_names
    }
    if chosen_fit.is_component_replaced("tau2"):
        estimate_text_by_component["tau2"] = "–"
    return [LABELS[ranking.best], f"{chosen_fit.aic:.1f}", *estimate_text_by_component.values()]


def mean_sensitivity(
    data: Dataset,
    means: Iterable[str] = ("linear", "oral", "biexponential", "saturated", "spline"),
    *,
    candidates: Iterable[str] = CANDIDATES,
    r2: float | None = None,
) -> Sensitivity:
    """Repeat the comparison under each mean, by ML, so that AIC compares across means too.

    Args:
        data: log concentrations.
        means: their names, as in ``compare``.
        candidates: their names. A population model is left out where the mean has no clearance.
        r2: the measurement-error variance, if it is known.

    Returns:
        A ``Sensitivity``, with the ranking under each mean that could be fitted.

    Raises:
        InputError: if no mean could be fitted.

    Examples:
        >>> import pkteach as pk
        >>> result = mean_sensitivity(pk.data.load("indometacin"), ["linear", "biexponential"])
        >>> {mean: ranking.best for mean, ranking in result.comparisons.items()}
        {'linear': 'sde', 'biexponential': 'me_sde'}
    """
    mean_names = validate_choices("mean", means, MEANS)
    data, candidates, r2 = validate_dataset(data), validate_candidates(candidates), validate_r2(r2)
    ranking_by_mean, refusal_reason_by_mean = {}, {}
    for mean_name in mean_names:
        compatible_candidates = [
            candidate_name
            for candidate_name in candidates
            if supports_mean(candidate_name, mean_name)
        ]
        try:
            fitter = make_fitter(
                data.design, mean_name, compatible_candidates or candidates, "ml", r2
            )
            ranking_by_mean[mean_name] = rank_candidates(data, fitter, fit_candidates(data, fitter))
        except InputError as error:
            refusal_reason_by_mean[mean_name] = str(error).rstrip(".")
    if not ranking_by_mean:
        raise InputError(next(iter(refusal_reason_by_mean.values()), "means is empty"))
    return Sensitivity(ranking_by_mean, refusal_reason_by_mean)
