"""Risk certificates for streaming models.

Wrap a river or scikit-learn learner with `certify`, or feed losses to a `RiskMonitor`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from riskcert.storage import retired

__version__ = "0.3.0"

retired.install()

if TYPE_CHECKING:
    from riskcert._warnings import LogWarning, ReplayWarning
    from riskcert.adapters import adapt
    from riskcert.evaluation import Comparison, evaluate, holdout
    from riskcert.hosts import certify
    from riskcert.logged import certify_log
    from riskcert.merging import merge
    from riskcert.monitor import PairedMonitor, RiskAlarm, RiskMonitor
    from riskcert.monitor.trajectory import trajectory
    from riskcert.paired import PairedScorecard
    from riskcert.plots import plot
    from riskcert.scorecard import Scorecard
    from riskcert.scoring import Options, ReferenceSample

__all__ = [
    "Comparison",
    "LogWarning",
    "Options",
    "PairedMonitor",
    "PairedScorecard",
    "ReferenceSample",
    "ReplayWarning",
    "RiskAlarm",
    "RiskMonitor",
    "Scorecard",
    "adapt",
    "certify",
    "certify_log",
    "evaluate",
    "holdout",
    "merge",
    "plot",
    "trajectory",
]

# Names load on first use: river, scikit-learn and matplotlib each take about a second to import.
_HOMES = {
    "_warnings": ("LogWarning", "ReplayWarning"),
    "adapters": ("adapt",),
    "evaluation": ("Comparison", "evaluate", "holdout"),
    "hosts": ("certify",),
    "logged": ("certify_log",),
    "merging": ("merge",),
    "monitor": ("PairedMonitor", "RiskAlarm", "RiskMonitor", "trajectory"),
    "paired": ("PairedScorecard",),
    "plots": ("plot",),
    "scorecard": ("Scorecard",),
    "scoring": ("Options", "ReferenceSample"),
}
_MODULES = (
    "bounds",
    "experiments",
    "logged",
    "losses",
    "martingale",
    "metrics",
    "monitor",
    "pages",
    "paired",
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
