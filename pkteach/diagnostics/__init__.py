"""Whether a fitted candidate describes the data, and where it fails.

Everything here works for any schedule, mean and candidate, in time linear in the sample count.
"""

from pkteach.diagnostics.check import Check
from pkteach.diagnostics.diagnosis import Diagnosis, diagnose
from pkteach.diagnostics.paths import LatentPath, latent_path
from pkteach.diagnostics.predictive import PredictiveCheck, predictive_check
from pkteach.diagnostics.sensitivity import Sensitivity, mean_sensitivity
from pkteach.diagnostics.standardise import Residuals, residuals

__all__ = [
    "Check",
    "Diagnosis",
    "LatentPath",
    "PredictiveCheck",
    "Residuals",
    "Sensitivity",
    "diagnose",
    "latent_path",
    "mean_sensitivity",
    "predictive_check",
    "residuals",
]
