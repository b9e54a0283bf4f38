"""Procedures built on fits: comparisons, studies, tests and intervals."""

#: Labels of the criteria in ``criteria.py``, defined here so that ``--help`` loads no fitter.
CRITERIA = {
    "aic": "AIC",
    "bic": "BIC",
    "bic_obs": "BIC (counting observations)",
    "heldout": "the held-out log score",
    "lrt": "forward likelihood-ratio tests",
}
