"""Every formula against values from mpmath at 50 digits, taken at each argument's exact double."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from riskcert import bounds
from riskcert import martingale as m
from riskcert.processes import autoregressive as ar
from riskcert.processes import idla

LINES = (Path(__file__).parent / "data" / "reference_values.jsonl").read_text().splitlines()


def certificate(kind):
    def value(n, delta, rhat, v=None, **a):
        return kind(**a).upper(bounds.Stats(n, rhat * 1.0, second_moment=v), delta)

    return value


PROBABILITIES = {
    "1.1": m.bercu_touati_2008_bound,
    "1.2": m.equal_weight_bound,
    "1.3": m.delyon_bound,
    "1.4": m.de_la_pena_pang_bound,
    "2.1": m.deviation_bound,
    "2.2": m.ratio_bound,
    "2.4": m.predictable_ratio_bound,
    "2.6": m.moment_bound,
    "2.7": m.moment_bound,
    "3.3": ar.gaussian_bound,
    "3.3_simplified": ar.simple_gaussian_bound,
    "3.4": ar.two_point_bound,
    "3.14": idla.azuma_bound,
    "3.15": idla.deviation_bound,
    "3.16": lambda **args: idla.moment_bound(**args, sharp=False),
    "3.16_sharp": idla.moment_bound,
    "3.29": lambda v, **args: bounds.excess_risk_bound(second_moment=v, **args),
    "idla_exact_tail": idla.exact_tail,
}
OTHERS = {
    "c": m.weight,
    "b": m.hermite_coefficient,
    "y_x": ar.gaussian_root,
    "3.5": ar.two_point_constant,
    "3.17": idla.deviation_constant,
    "3.18": lambda **args: idla.moment_constant(**args, sharp=False),
    "3.31": certificate(bounds.BercuTouati31),
    "3.32": certificate(bounds.BercuTouati32),
    "3.33": certificate(bounds.CesaBianchi2008),
    "ccg_prop1": certificate(bounds.CesaBianchi2004),
    "hoeffding_sharp": certificate(bounds.Hoeffding),
}


@pytest.mark.parametrize("entry", list(map(json.loads, LINES)), ids=lambda entry: entry["formula"])
def test_numbers_and_arrays_agree_with_mpmath(entry):
    name, args = entry["formula"], entry["args"]
    function = (PROBABILITIES | OTHERS)[name]
    expected = min(entry["value"], 1 if name in PROBABILITIES else math.inf)
    assert function(**args) == pytest.approx(expected, rel=1e-12, abs=0)
    first = next(iter(args))
    doubled = function(**args | {first: np.array([args[first]] * 2)})
    np.testing.assert_allclose(doubled, [expected] * 2, rtol=1e-12)
