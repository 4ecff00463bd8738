"""The modules that older pickles name, and that are gone.

An import of one is answered here. A class that has moved leads to its new home, and any other to
`Record`, which only holds its attributes for the migrations to read.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Self

_RETIRED: dict[str, dict[str, str | None]] = {
    "riskcert.comparison": {"Comparison": "riskcert.evaluation"},
    "riskcert.monitor.logs.destinations": dict.fromkeys(
        ["Destinations", "restore"], "riskcert.sinks.destinations"
    ),
    "riskcert.monitor.logs.prometheus": {"PrometheusSink": "riskcert.sinks"},
    "riskcert.monitor.logs.trackers": dict.fromkeys(
        ["CallableSink", "LoggerSink", "MlflowSink", "TensorBoardSink"], "riskcert.sinks.trackers"
    ),
    "riskcert.river.conventions": {"sample_losses": None},
    "riskcert.sklearn.conventions": {"sample_losses": None},
    "riskcert.scoring.frozen": {},
    "riskcert.scoring.frozen.snapshots": {"Snapshot": "riskcert.scoring"},
    "riskcert.scoring.options": {"Options": "riskcert.scoring"},
    "riskcert.scoring.oracles": {"ReferenceSample": "riskcert.scoring"},
    "riskcert.scoring.census": {"Census": None},
    "riskcert.scoring.judge": {"Judge": None},
    "riskcert.scoring.late": {"Held": None, "LateLabels": None},
    "riskcert.scoring.late_scorer": {"LateScorer": None},
    "riskcert.scoring.oracle": {"Oracle": None, "ReferenceSample": "riskcert.scoring"},
    "riskcert.scoring.replay": {"ReplayGuard": None, "_Opening": None},
    "riskcert.scoring.scorer": {"Extras": None, "Scorer": None},
    "riskcert.scoring.snapshots": {"Snapshots": None, "Snapshot": "riskcert.scoring"},
    "riskcert.scoring.trial": {"Trial": None},
}


class Record:
    fields: tuple[Any, ...]
    """Those of a named tuple."""

    def __new__(cls, *fields: Any) -> Self:
        record = super().__new__(cls)
        record.fields = fields
        return record


class _Finder:
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name not in _RETIRED:
            return None
        return ModuleSpec(name, self, is_package=not _RETIRED[name])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, home in _RETIRED[module.__name__].items():
            setattr(module, name, Record if home is None else getattr(import_module(home), name))


def install() -> None:
    sys.meta_path.append(_Finder())
