"""``best_schedule`` for a population: its CPU time, and its winner against an unscreened search's.

Run ``python -m benchmarks.schedules [CASE...]``. The unscreened search has 1,000 replicates in its
last round, an eighth of its default. Both winners are then simulated on fresh replicates.
"""

import sys
import time
from functools import partial

import numpy as np

import pkteach as pk
from pkteach.rivals import Population
from pkteach.schedules import Power, best_schedule
from pkteach.schedules.plan import RateEstimator
from pkteach.schedules.search import (
    _list_designs_within_budget,
    _resolve_slots,
    run_elimination_rounds,
)

BUDGET, UNSCREENED_REPLICATES, VALIDATION_REPLICATES = 144, 1000, 2000
SIMPLE_TRUTH = pk.Variances(tau2=0.04, sigma2=0.005, r2=0.04)
#: The curve, the population, the window and the slots of each case.
CASES = {
    "bolus": (pk.Bolus(), Population(sigma2=0.005), (0.5, 12), 7),
    "oral": (pk.Oral(), Population(sigma2=0.005, lloq=0.1), (0.5, 24), 6),
}


def run_case(name: str) -> None:
    """Print the three searches' CPU seconds, and the difference in power between two winners."""
    curve, truth, window, slots = CASES[name]
    goal = Power(curve=curve)
    search = partial(
        best_schedule, budget=BUDGET, window=window, slots=slots, goal=goal, rng=1, progress=False
    )
    estimator = RateEstimator(goal, truth, None, progress=False)
    designs = _list_designs_within_budget(_resolve_slots(window, slots), BUDGET, 3)

    timestamps = [time.process_time()]
    search(SIMPLE_TRUTH)
    timestamps.append(time.process_time())
    screened_winner = search(truth).design
    timestamps.append(time.process_time())
    ranking, schedule_count = run_elimination_rounds(estimator, designs, UNSCREENED_REPLICATES, 10)
    simple_seconds, screened_seconds, unscreened_seconds = np.diff(
        [*timestamps, time.process_time()]
    )
    print(
        f"{name}, {schedule_count} schedules, CPU seconds: simple model {simple_seconds:.1f}; "
        f"screened {screened_seconds:.1f} ({screened_seconds / simple_seconds:.1f} x); "
        f"unscreened {unscreened_seconds:.1f}"
    )
    winners = {"screened": screened_winner, "unscreened": ranking[0][0]}
    rates = []
    for seed, (label, design) in enumerate(winners.items(), start=20):
        rates.append(estimator.estimate_rate(design, VALIDATION_REPLICATES, seed))
        print(f"  {label}: {design}, power {rates[-1]}")
    screened_rate, unscreened_rate = rates
    print(
        f"  difference: {screened_rate.value - unscreened_rate.value:+.3f} "
        f"± {np.hypot(screened_rate.mcse, unscreened_rate.mcse):.3f}"
    )


if __name__ == "__main__":
    for case_name in sys.argv[1:] or CASES:
        run_case(case_name)
