"""Tell ODE, SDE and mixed-effects pharmacokinetic models apart by simulation.

Start with ``simulate`` or ``read_data``, then ``compare`` or ``selection_study``. Other functions
are in these modules, as in ``pk.plots.profiles``:

    data         three published studies, and the reader
    diagnostics  goodness-of-fit checks
    explorers    the book's interactive figures
    plots        the book's static figures
    questions    self-checks and graded assignments
    rivals       other ways to generate data, such as a ``Population``
    schedules    sample sizes and sampling times

Examples:
    >>> import pkteach as pk
    >>> design = pk.Design(times=[0.5, 1, 2, 4, 8, 12], n_subjects=50)
    >>> data = pk.simulate(design, pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04), rng=1)
    >>> pk.compare(data, mean="linear").best
    'me_sde'
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# Each name is loaded on first use, so that the import is fast and requires only numpy.
_EXPORTS_BY_MODULE = {
    "comparison.compare": "compare fit",
    "comparison.result": "Comparison",
    "data": "read_data",
    "errors": "InputError",
    "fitting.batch": "fit_many",
    "fitting.population.result": "PopulationFit",
    "fitting.result": "Fit",
    "fitting.single_dataset": "log_likelihood",
    "inference.bootstrap": "LikelihoodRatioTest bootstrap_lrt likelihood_ratios",
    "inference.chi_square": "chi2_tail",
    "inference.intervals": "Interval profile_deviance profile_interval profile_many",
    "inference.process_noise": "ProcessNoiseTest",
    "inference.study": "selection_study",
    "inference.study_result": "Study",
    "model.dataset": "Dataset Draws",
    "model.design": "Design",
    "model.kinetics": "Biexponential Bolus Compartmental Oral",
    "model.moments": "MomentEstimates moment_estimates process_variance",
    "model.simulation": "draw simulate",
    "model.variances": "CANDIDATES LABELS POPULATION_CANDIDATES Variances",
    "tables": "Table format_estimate format_mean format_share monte_carlo_se",
}
_SUBMODULES = ("data", "diagnostics", "explorers", "plots", "questions", "rivals", "schedules")

if TYPE_CHECKING:  # the same names, for type checkers and editors
    from pkteach import data as data
    from pkteach import diagnostics as diagnostics
    from pkteach import explorers as explorers
    from pkteach import plots as plots
    from pkteach import questions as questions
    from pkteach import rivals as rivals
    from pkteach import schedules as schedules
    from pkteach.comparison.compare import compare as compare
    from pkteach.comparison.compare import fit as fit
    from pkteach.comparison.result import Comparison as Comparison
    from pkteach.data import read_data as read_data
    from pkteach.errors import InputError as InputError
    from pkteach.fitting.batch import fit_many as fit_many
    from pkteach.fitting.population.result import PopulationFit as PopulationFit
    from pkteach.fitting.result import Fit as Fit
    from pkteach.fitting.single_dataset import log_likelihood as log_likelihood
    from pkteach.inference.bootstrap import LikelihoodRatioTest as LikelihoodRatioTest
    from pkteach.inference.bootstrap import bootstrap_lrt as bootstrap_lrt
    from pkteach.inference.bootstrap import likelihood_ratios as likelihood_ratios
    from pkteach.inference.chi_square import chi2_tail as chi2_tail
    from pkteach.inference.intervals import Interval as Interval
    from pkteach.inference.intervals import profile_deviance as profile_deviance
    from pkteach.inference.intervals import profile_interval as profile_interval
    from pkteach.inference.intervals import profile_many as profile_many
    from pkteach.inference.process_noise import ProcessNoiseTest as ProcessNoiseTest
    from pkteach.inference.study import selection_study as selection_study
    from pkteach.inference.study_result import Study as Study
    from pkteach.model.dataset import Dataset as Dataset
    from pkteach.model.dataset import Draws as Draws
    from pkteach.model.design import Design as Design
    from pkteach.model.kinetics import Biexponential as Biexponential
    from pkteach.model.kinetics import Bolus as Bolus
    from pkteach.model.kinetics import Compartmental as Compartmental
    from pkteach.model.kinetics import Oral as Oral
    from pkteach.model.moments import MomentEstimates as MomentEstimates
    from pkteach.model.moments import moment_estimates as moment_estimates
    from pkteach.model.moments import process_variance as process_variance
    from pkteach.model.simulation import draw as draw
    from pkteach.model.simulation import simulate as simulate
    from pkteach.model.variances import CANDIDATES as CANDIDATES
    from pkteach.model.variances import LABELS as LABELS
    from pkteach.model.variances import POPULATION_CANDIDATES as POPULATION_CANDIDATES
    from pkteach.model.variances import Variances as Variances
    from pkteach.tables import Table as Table
    from pkteach.tables import format_estimate as format_estimate
    from pkteach.tables import format_mean as format_mean
    from pkteach.tables import format_share as format_share
    from pkteach.tables import monte_carlo_se as monte_carlo_se
else:
    _MODULE_BY_EXPORT = {
        name: module for module, names in _EXPORTS_BY_MODULE.items() for name in names.split()
    }
    __all__ = sorted(_MODULE_BY_EXPORT)  # noqa: PLE0605 (sorted returns a list of strings)

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return import_module(f"pkteach.{name}")
        if name not in _MODULE_BY_EXPORT:
            raise AttributeError(f"module 'pkteach' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"pkteach.{_MODULE_BY_EXPORT[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted([*__all__, *_SUBMODULES, "__version__"])
