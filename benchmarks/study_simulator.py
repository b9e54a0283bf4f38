"""Simulate PK studies as the tables that users bring, with no code from the package.

Each subject's amounts come from a linear system of compartments, solved by eigendecomposition or
by the Runge–Kutta method. The lag is sharp, unlike the fitted one.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import integrate, special

from pkteach.array_types import Array

TIMES = (0.25, 0.5, 1, 2, 4, 6, 8, 12, 24)
DOSE = 100.0
INFUSION_DURATION = 2.0
#: Each parameter's typical value and the SD of its logarithm. Units are hours and litres.
PARAMETERS = {
    "cl": (2.0, 0.3),
    "v": (10.0, 0.2),
    "ka": (1.5, 0.5),
    "q": (6.0, 0.3),
    "v2": (20.0, 0.2),
    "lag": (0.25, 0.3),
    "mtt": (1.0, 0.3),
    "transits": (3.0, 0.3),
}
DELAYED_INPUT_LLOQ = 0.05  # a lag or transit gives concentrations at or near zero
PEAK_CONCENTRATION = 7.3  # of the typical subject, after an oral dose into one compartment


class Truth(NamedTuple):
    """What generates a study.

    Attributes:
        input: ``"bolus"``, ``"infusion"``, ``"oral"``, ``"lag"`` or ``"transit"``.
        compartments: 1 or 2.
        subjects: their number.
        typical: typical values that differ from ``PARAMETERS``.
        sds: SDs of log parameters that differ from ``PARAMETERS``.
        correlation: of log CL with log V.
        shared_correlation: of every pair of log parameters.
        km: the Michaelis constant, over ``PEAK_CONCENTRATION``. CL is then that at C = 0.
        error: the SD of the proportional error.
        error_df: the degrees of freedom of Student's t for that error; normal if ``None``.
        natural_scale: whether that error is C(1 + ε) and not C·exp(ε).
        additive: the SD of the additive error.
        outliers: the fraction of samples that are multiplied or divided by 3.
        assay_error: the SD between duplicate assays of each sample; single assays if 0.
        censored: the fraction of samples below quantification.
        sigma2: the variance of process noise per hour.
        jitter: the SD of the log of each sampling time.
        samples: how many of ``TIMES`` each subject has.
    """

    input: str = "oral"
    compartments: int = 1
    subjects: int = 24
    typical: dict[str, float] | None = None
    sds: dict[str, float] | None = None
    correlation: float = 0.0
    shared_correlation: float = 0.0
    km: float = np.inf
    error: float = 0.1
    error_df: int | None = None
    natural_scale: bool = False
    additive: float = 0.0
    outliers: float = 0.0
    assay_error: float = 0.0
    censored: float = 0.0
    sigma2: float = 0.0
    jitter: float = 0.0
    samples: int = len(TIMES)


def draw_parameters(truth: Truth, rng: np.random.Generator) -> dict[str, Array]:
    """Draw each subject's parameters, as [subject, 1]."""
    shared, *z = rng.standard_normal((len(PARAMETERS) + 1, truth.subjects, 1))
    z[1] = truth.correlation * z[0] + np.sqrt(1 - truth.correlation**2) * z[1]
    weights = np.sqrt([truth.shared_correlation, 1 - truth.shared_correlation])
    parameters = {
        name: (truth.typical or {}).get(name, typical)
        * np.exp((truth.sds or {}).get(name, sd) * (weights[0] * shared + weights[1] * deviates))
        for (name, (typical, sd)), deviates in zip(PARAMETERS.items(), z, strict=True)
    }
    parameters["q"] *= truth.compartments - 1
    return parameters


def solve_linear_system(truth: Truth, p: dict[str, Array], t: Array) -> Array:
    """Return the concentrations at t[subject, sample], by eigendecomposition."""
    k10, k12, k21 = p["cl"] / p["v"], p["q"] / p["v"], p["q"] / p["v2"]
    ka, zero = p["ka"], np.zeros_like(k10)
    system = np.array([[k10 + k12, -k21, -ka], [-k12, k21, zero], [zero, zero, ka]])
    rates, vectors = (part.real for part in np.linalg.eig(system[..., 0].transpose(2, 0, 1)))
    dosed_compartment = 2 if truth.input in ("oral", "lag") else 0
    weights = vectors[:, 0] * np.linalg.inv(vectors)[:, :, dosed_compartment]
    rates, elapsed = rates[:, None], (t - p["lag"] * (truth.input == "lag")).clip(0)[..., None]
    if truth.input == "infusion":
        infused = np.minimum(elapsed, INFUSION_DURATION)
        terms = special.exprel(-rates * infused) * infused / INFUSION_DURATION
        terms *= np.exp(-rates * (elapsed - infused))
    else:
        terms = np.exp(-rates * elapsed)
    return np.asarray(DOSE * (terms * weights[:, None]).sum(axis=-1) / p["v"])


def integrate_system(truth: Truth, p: dict[str, Array], t: Array) -> Array:
    """Return the same by the Runge–Kutta method, for transit or saturable elimination."""
    cl, v, ka, q, v2, mtt = (p[name][:, 0] for name in ("cl", "v", "ka", "q", "v2", "mtt"))
    shape = p["transits"][:, 0] + 1 if truth.input == "transit" else 1.0
    rate = shape / mtt if truth.input == "transit" else ka
    scale = DOSE * (truth.input != "bolus") * rate**shape / special.gamma(shape)

    def compute_derivatives(time: float, amounts: Array) -> Array:
        central, peripheral = amounts.reshape(2, -1) / [v, v2]
        inflow, exchange = (
            scale * time ** (shape - 1) * np.exp(-rate * time),
            q * (central - peripheral),
        )
        elimination = cl * central / (1 + central / (truth.km * PEAK_CONCENTRATION))
        return np.concatenate([inflow - elimination - exchange, exchange])

    start = np.repeat([DOSE * (truth.input == "bolus"), 0], truth.subjects)
    times, indices = np.unique(t, return_inverse=True)
    solution = integrate.solve_ivp(
        compute_derivatives, (0, times[-1]), start, t_eval=times, rtol=1e-5, atol=1e-9
    )
    return np.asarray(np.take_along_axis(solution.y[: truth.subjects], indices, axis=1) / p["v"])


def simulate_study(truth: Truth, rng: np.random.Generator) -> pd.DataFrame:
    """Simulate one study. Censored samples are marked "BLQ", with no limit given."""
    shape = truth.subjects, len(TIMES)
    t: Array = np.sort(TIMES * np.exp(truth.jitter * rng.standard_normal(shape)))
    is_linear = truth.input != "transit" and np.isinf(truth.km)
    solve = solve_linear_system if is_linear else integrate_system
    c = solve(truth, draw_parameters(truth, rng), t)
    steps = np.sqrt(truth.sigma2 * np.diff(t, prepend=0)) * rng.standard_normal(shape)
    z = rng.standard_t(truth.error_df, shape) if truth.error_df else rng.standard_normal(shape)
    c *= np.exp(steps.cumsum(axis=1))
    c *= 1 + truth.error * z if truth.natural_scale else np.exp(truth.error * z)
    c *= np.where(rng.random(shape) < truth.outliers, rng.choice([3, 1 / 3], shape), 1)
    c += truth.additive * rng.standard_normal(shape)
    is_sampled = rng.random(shape).argsort(axis=1) < truth.samples
    assay_count = 2 if truth.assay_error else 1
    subject, t, c = (np.repeat(a[is_sampled], assay_count) for a in (np.indices(shape)[0], t, c))
    c *= np.exp(truth.assay_error * rng.standard_normal(c.size))
    lloq = DELAYED_INPUT_LLOQ * (truth.input in ("lag", "transit"))
    values = c.astype(object)
    values[c < max(np.quantile(c, truth.censored), lloq)] = "BLQ"
    return pd.DataFrame({"id": subject, "time": t, "conc": values, "dose": DOSE})
