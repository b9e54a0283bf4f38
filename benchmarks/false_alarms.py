"""How often the default analysis claims process noise, on studies simulated as the field would.

The data come from ``study_simulator.py``, not from the package, and go through the file reader.
Usage: ``python -m benchmarks.false_alarms [--datasets N] [KEYWORD ...]``; keywords select rows.
"""

from argparse import ArgumentParser
from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

import pkteach as pk
from benchmarks.study_simulator import INFUSION_DURATION, Truth, simulate_study
from pkteach.inference.process_noise import run_process_noise_test

#: For each input, the name of the true curve with one compartment and with two.
TRUE_MEANS = {
    "bolus": ("linear", "biexponential"),
    "infusion": ("infusion", "infusion_2cpt"),
    "oral": ("oral", "oral_2cpt"),
    "lag": ("oral_lag", "oral_lag_2cpt"),
    "transit": ("transit", "transit_2cpt"),
}
SCENARIOS = {
    **{
        f"{name}, {label}, {subjects} subjects": Truth(name, compartments, subjects)
        for compartments, label in ((1, "one compartment"), (2, "two compartments"))
        for name in TRUE_MEANS
        for subjects in (12, 24)
    },
    "oral, t₃ errors": Truth(error_df=3),
    "oral, 2% threefold outliers": Truth(outliers=0.02),
    "oral, duplicate assays": Truth(assay_error=0.05),
    "oral, all parameters correlated 0.5": Truth(shared_correlation=0.5),
    **{
        f"{name}, Michaelis–Menten, Km {km:g} × peak": Truth(name, km=km)
        for name in ("bolus", "oral")
        for km in (0.5, 1.5, 3)
    },
    **{f"{name}, σ² = 0.01": Truth(name, sigma2=0.01) for name in TRUE_MEANS},
    "oral, σ² = 0.003": Truth(sigma2=0.003),
    "bolus, 60 subjects": Truth("bolus", subjects=60),
    "oral, 60 subjects": Truth(subjects=60),
    "bolus, two compartments, 60 subjects": Truth("bolus", 2, 60),
    "oral, CL and V correlated 0.6": Truth(correlation=0.6),
    "oral, additive error 0.1 mg/L too": Truth(additive=0.1),
    "oral, 20% below quantification": Truth(censored=0.2),
    "oral, all three at once": Truth(correlation=0.6, additive=0.1, censored=0.2),
    "bolus, 20% below quantification": Truth("bolus", censored=0.2),
    "oral, 8 subjects": Truth(subjects=8),
    "oral, 300 subjects": Truth(subjects=300),
    "oral, times off by 10%": Truth(jitter=0.1),
    "oral, 4 of the 9 samples, 60 subjects": Truth(subjects=60, samples=4),
    "oral, ka 0.4 (near k)": Truth(typical={"ka": 0.4}),
    "oral, ka 0.08 (flip-flop)": Truth(typical={"ka": 0.08}),
    "oral, variability doubled, 20% error": Truth(sds={"cl": 0.6, "v": 0.4, "ka": 1}, error=0.2),
    "oral, error C(1 + ε), 20%": Truth(error=0.2, natural_scale=True),
    "oral, a lag of 0.15 h in all subjects": Truth("lag", typical={"lag": 0.15}, sds={"lag": 0}),
}
HEADER = (
    "| Truth | Studies | Claims process noise | Gets a verdict | True curve | Median σ² |\n"
    "|---|--:|--:|--:|--:|--:|"
)


class Outcome(NamedTuple):
    """The analysis of one study. ``sigma2`` is NaN without a verdict."""

    is_claimed: bool
    has_verdict: bool
    has_true_curve: bool
    sigma2: float


def analyse_study(scenario_name: str, index: int) -> Outcome:
    """Simulate and test one study, whose seed depends only on the arguments."""
    truth = SCENARIOS[scenario_name]
    table = simulate_study(truth, np.random.default_rng([crc32(scenario_name.encode()), index]))
    duration = INFUSION_DURATION if truth.input == "infusion" else None
    test = run_process_noise_test(pk.read_data(table, duration=duration))
    return Outcome(
        test.is_claimed,
        test.pvalue is not None,
        test.mean == TRUE_MEANS[truth.input][truth.compartments - 1],
        np.nan if test.sigma2 is None else test.sigma2,
    )


def format_row(scenario_name: str, outcomes: Sequence[Outcome]) -> str:
    """Format a row of the Markdown table."""
    claims, verdicts, true_curves, sigma2s = np.array(outcomes).T
    cells = [
        scenario_name,
        str(len(outcomes)),
        f"{claims.mean():.1%}",
        f"{verdicts.mean():.0%}",
        f"{true_curves.mean():.0%}" if SCENARIOS[scenario_name].km == np.inf else "–",
        f"{np.nanmedian(sigma2s):.2g}" if verdicts.any() else "–",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    """Print a Markdown table with a row for each selected scenario."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("keywords", nargs="*")
    parser.add_argument("--datasets", type=int, default=200)
    args = parser.parse_args()
    print(HEADER)
    for name in SCENARIOS:
        if not args.keywords or any(keyword in name for keyword in args.keywords):
            outcomes = [analyse_study(name, index) for index in range(args.datasets)]
            print(format_row(name, outcomes), flush=True)


if __name__ == "__main__":
    main()
