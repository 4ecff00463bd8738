"""Risk certificates for streaming models.

Wrap a river or scikit-learn learner with `certify`, or feed losses to a `RiskMonitor`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from riskcert._warnings import LogWarning, ReplayWarning
    from riskcert.comparison import Comparison
    from riskcert.evaluation import evaluate
    from riskcert.hosts import certify, holdout
    from riskcert.monitor import PairedMonitor, RiskAlarm, RiskMonitor, trajectory
    from riskcert.plots import plot
    from riskcert.scorecard import Scorecard
    from riskcert.scoring import ReferenceSample

__all__ = [
    "Comparison",
    "LogWarning",
    "PairedMonitor",
    "ReferenceSample",
    "ReplayWarning",
    "RiskAlarm",
    "RiskMonitor",
    "Scorecard",
    "certify",
    "evaluate",
    "holdout",
    "plot",
    "trajectory",
]

# Names load on first use: river, scikit-learn and matplotlib each take about a second to import.
_HOMES = {
    "_warnings": ("LogWarning", "ReplayWarning"),
    "comparison": ("Comparison",),
    "evaluation": ("evaluate",),
    "hosts": ("certify", "holdout"),
    "monitor": ("PairedMonitor", "RiskAlarm", "RiskMonitor", "trajectory"),
    "plots": ("plot",),
    "scorecard": ("Scorecard",),
    "scoring": ("ReferenceSample",),
}
_MODULES = (
    "bounds",
    "experiments",
    "losses",
    "martingale",
    "metrics",
    "monitor",
    "plots",
    "processes",
    "river",
    "scorecard",
    "scoring",
    "sklearn",
)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"riskcert.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f"riskcert.{home}"), name))
    raise AttributeError(f"module 'riskcert' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES, "__version__"})
