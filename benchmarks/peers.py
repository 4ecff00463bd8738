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


def _mapie_by_step(losses, v_opt):
    """`mapie` as a function of the step, through its own boundary; all steps would be slow."""
    mean = np.cumsum(losses) / np.arange(1, len(losses) + 1)
    spread = np.cumsum((losses - np.r_[0.5, mean[:-1]]) ** 2)
    boundary = mapie_bounds.GammaExponentialMixtureBound(v_opt=v_opt, c=1, alpha_opt=DELTA)

    def upper(k):
        return mean[k - 1] + boundary(v=spread[k - 1], alpha=DELTA) / k

    np.testing.assert_allclose(min(upper(100), 1), mapie(losses[:100], v_opt)[-1])
    # Its margin is always above two standard errors, which rules out most steps cheaply.
    return upper, mean + 2 * np.sqrt(spread) / np.arange(1, len(losses) + 1)


def mapie_at(losses, steps, v_opt):
    return np.array(list(map(_mapie_by_step(losses, v_opt)[0], steps)))


def mapie_reaches(losses, target):
    """The first step at which MAPIE's bound is at most ``target``, if any."""
    upper, floor = _mapie_by_step(losses, 10)
    return next((k for k in np.flatnonzero(floor <= target) + 1 if upper(k) <= target), None)


def vw_estimators(losses, steps, chances=None):
    """With each row's chance of a label, a loss of NaN is a row that drew none."""
    interval, wanted, uppers = cs.Interval(rmin=0, rmax=1), set(steps), []
    for n, loss in enumerate(losses, 1):
        chance = 1 if chances is None else chances[n - 1]
        if np.isnan(loss):
            interval.add_example(p_log=1 - chance, r=0, p_pred=0)
        else:
            interval.add_example(p_log=chance, r=loss, p_pred=1)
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
