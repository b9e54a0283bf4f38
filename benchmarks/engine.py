"""The fitter against nlme, lme4 and statsmodels: ML, r² estimated, a linear mean."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

import pkteach as pk
from benchmarks.cases import BALANCED_DESIGN, TRUTH, make_irregular_design, measure_cpu_seconds
from benchmarks.peers import fit_in_r, fit_in_statsmodels
from pkteach.array_types import Array


def compare_with_peers(
    label: str,
    target_speedup: int,
    pkteach_seconds: float,
    design: pk.Design,
    y: Array,
    candidates: Sequence[str],
) -> list[object]:
    """Check that the log-likelihoods agree, and return a table row of speedups per dataset."""
    statsmodels_slice = slice(None, None, max(len(y) // 4, 2))  # statsmodels is slow
    peer_fits = pd.concat(
        [
            fit_in_r(design, y, candidates),
            fit_in_statsmodels(design, y[statsmodels_slice], candidates),
        ]
    )
    peer_fits["dataset"] *= np.where(peer_fits.peer == "statsmodels", statsmodels_slice.step, 1)
    pkteach_fits = pk.fit_many(design, y, candidates=candidates)
    loglik_gains = [
        pkteach_fits[peer_fit.candidate].loglik[peer_fit.dataset] - peer_fit.loglik
        for peer_fit in peer_fits.itertuples()
    ]
    # A peer may stop below the maximum, but must never exceed it, and must usually reach it.
    if (
        min(loglik_gains) < -1e-5
        or peer_fits.assign(gain=loglik_gains).groupby("peer").gain.median().max() > 1e-3
    ):
        raise SystemExit(
            f"{label}: the log-likelihoods differ, by {min(loglik_gains)} to {max(loglik_gains)}"
        )
    peer_seconds = peer_fits.groupby("peer").seconds.mean() * len(candidates)
    speedup_texts = [
        f"{peer_seconds[peer] / pkteach_seconds:,.0f} ×" for peer in ("nlme", "lme4", "statsmodels")
    ]
    fastest_r_ms = f"{1e3 * peer_seconds[['nlme', 'lme4']].min():.1f}"
    return [
        label,
        1e3 * pkteach_seconds,
        fastest_r_ms,
        *speedup_texts,
        f"{target_speedup:,} ×",
        f"{min(loglik_gains):.0e} to {max(loglik_gains):.0e}",
    ]


def time_selection_study() -> tuple[list[object], str]:
    """Return a selection study's row and footnote. Only pkteach's time includes simulation."""
    replicates = 10_000
    pkteach_seconds = measure_cpu_seconds(
        partial(pk.selection_study, BALANCED_DESIGN, TRUTH, replicates=replicates, rng=2)
    )
    pkteach_seconds /= 4 * replicates
    y = np.vstack(
        [
            pk.draw(BALANCED_DESIGN, TRUTH.under(candidate), 25, rng=3).y
            for candidate in pk.CANDIDATES
        ]
    )
    rng = np.random.default_rng(0)
    # A dataset takes 21 normal and 6 χ² numbers as summaries, or 650 normal ones by subject.
    summary_draw_seconds = (
        measure_cpu_seconds(lambda: (rng.standard_normal(21_000), rng.chisquare(46, 6_000)), 0.2)
        / 1000
    )
    subject_draw_seconds = measure_cpu_seconds(lambda: rng.standard_normal(650_000), 0.2) / 1000
    table_footnote = (
        f"The study takes {pkteach_seconds / summary_draw_seconds:.0f} times as long as drawing "
        f"its random numbers, and {pkteach_seconds / subject_draw_seconds:.1f} times as long as "
        "drawing those of every subject."
    )
    return compare_with_peers(
        "study, 50 × 6", 4000, pkteach_seconds, BALANCED_DESIGN, y, pk.CANDIDATES
    ), table_footnote


def time_comparison(row_label: str, design: pk.Design, dataset_count: int) -> list[object]:
    """Return the table row for ``pk.compare`` on ``dataset_count`` datasets from ``design``."""
    datasets = [pk.simulate(design, TRUTH, rng=seed) for seed in range(dataset_count)]
    pkteach_seconds = (
        measure_cpu_seconds(lambda: [pk.compare(dataset, mean="linear") for dataset in datasets])
        / dataset_count
    )
    return compare_with_peers(
        row_label,
        10,
        pkteach_seconds,
        design,
        np.array([dataset.y for dataset in datasets]),
        pk.CANDIDATES,
    )


def time_bootstrap(null: str, alternative: str) -> list[object]:
    """Return the table row for a bootstrap test of ``null`` against ``alternative``."""
    design = make_irregular_design(40, 2, 8)
    data = pk.simulate(design, TRUTH.under(null), rng=4)
    run_test = partial(
        pk.bootstrap_lrt, data, null=null, alternative=alternative, mean="linear", rng=5
    )
    null_fit = run_test().null
    y = pk.draw(design, null_fit.variances, 40, curve=null_fit.curve, rng=6).y
    row_label = f"bootstrap, {null} in {alternative}"
    return compare_with_peers(
        row_label, 100, measure_cpu_seconds(run_test) / 999, design, y, (null, alternative)
    )


def main() -> None:
    """Print the table of CPU times and speedups."""
    study_row, table_footnote = time_selection_study()
    rows = [
        study_row,
        time_comparison("compare, 50 × 6", BALANCED_DESIGN, 20),
        time_comparison("compare, 1,000 × 10 irregular", make_irregular_design(1000, 10), 2),
        time_bootstrap("ode", "me_ode"),
        time_bootstrap("sde", "me_sde"),
        time_bootstrap("me_ode", "me_sde"),
    ]
    header = [
        "work",
        "our ms",
        "best R ms",
        "nlme",
        "lme4",
        "statsmodels",
        "target",
        "our gain in log L",
    ]
    print(
        pk.Table(
            "CPU time for each dataset, and how many times as fast", header, rows, [table_footnote]
        )
    )


if __name__ == "__main__":
    main()
