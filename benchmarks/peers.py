"""Each peer's upper bound at the same true one-sided δ. Several halve their alpha inside."""

import numpy as np
import ville
from estimators.bandits import cs
from mapie.exchangeability_testing import bounds as mapie_bounds
from sequential_analysis import procedures

DELTA = 0.05


def mapie(losses, v_opt=10):
    return mapie_bounds.conjugate_mixture_empirical_bernstein_bound(
        losses, v_opt=v_opt, alpha=2 * DELTA, bound_side="upper", running_intersection=False
    )


def mapie_at(losses, steps, v_opt):
    """`mapie` at a few steps, through its own boundary; at every step ten million rows is slow."""
    n = np.arange(1, len(losses) + 1)
    mean = np.cumsum(losses) / n
    spread = np.cumsum((losses - np.r_[0.5, mean[:-1]]) ** 2)
    boundary = mapie_bounds.GammaExponentialMixtureBound(v_opt=v_opt, c=1, alpha_opt=DELTA)
    uppers = np.array([mean[k - 1] + boundary(v=spread[k - 1], alpha=DELTA) / k for k in steps])
    np.testing.assert_allclose(min(uppers[0], 1), mapie(losses[: steps[0]], v_opt)[-1])
    return uppers


def vw_estimators(losses, steps):
    interval, wanted, uppers = cs.Interval(rmin=0, rmax=1), set(steps), []
    for n, loss in enumerate(losses, 1):
        interval.add_example(p_log=1, r=loss, p_pred=1)
        if n in wanted:
            uppers.append(interval.get(alpha=2 * DELTA)[1])
    return np.array(uppers)


def sequential_analysis(losses):
    procedure = procedures.ForecastComparison((0, 1), alpha=2 * DELTA)
    state, uppers = procedure.initial_state(), []
    for loss in losses:
        state, result = procedure.step(state, {"a": loss, "b": 0.0})
        uppers.append(result.upper)
    return np.array(uppers)


def gaussian_mixture(losses):
    sequence = ville.GaussianMixtureCS(sigma=0.5, alpha=DELTA, t_opt=1000, intersect=False)
    return np.asarray(sequence.fit(losses).upper_)
