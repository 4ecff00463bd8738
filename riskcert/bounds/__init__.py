"""The certificates, as pure formulas on losses in [0, 1]."""

from riskcert.bounds.anytime import Anytime
from riskcert.bounds.base import Bound, Stats
from riskcert.bounds.baselines import CesaBianchi2004, CesaBianchi2008, Hoeffding
from riskcert.bounds.bercu_touati import BercuTouati31, BercuTouati32, excess_risk_bound
from riskcert.bounds.bernoulli import Bernoulli
from riskcert.bounds.empirical_bernstein import EmpiricalBernstein
from riskcert.bounds.recent import Recent
from riskcert.bounds.weighted import Weighted, weighted_loss

__all__ = [
    "Anytime",
    "BercuTouati31",
    "BercuTouati32",
    "Bernoulli",
    "Bound",
    "CesaBianchi2004",
    "CesaBianchi2008",
    "EmpiricalBernstein",
    "Hoeffding",
    "Recent",
    "Stats",
    "Weighted",
    "excess_risk_bound",
    "weighted_loss",
]
