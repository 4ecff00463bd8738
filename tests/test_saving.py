import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import same_tables

from riskcert import RiskMonitor, bounds

DATA = Path(__file__).parent / "data"
LOSSES = np.random.default_rng(0).beta(0.3, 1.5, 30_000)


class Constant(bounds.Bound):
    def upper(self, stats, delta):
        return 1.0


def in_another_process(code, *arguments, hash_seed):
    environment = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True)


def through_json(monitor):
    return RiskMonitor.from_dict(json.loads(json.dumps(monitor.to_dict(), allow_nan=False)))


@pytest.mark.parametrize("restore", [through_json, lambda m: pickle.loads(pickle.dumps(m))])
@pytest.mark.parametrize("cut", [0, 1, 4096, 20_001])
def test_a_resumed_monitor_is_the_same_as_one_that_never_stopped(restore, cut):
    whole = RiskMonitor(0.1, (-1, 2), a="best", window=300, tolerance=0.5)
    whole.update_many(LOSSES[:cut])
    if cut > 1:
        whole.update_unknown()
        whole.count("unscored", 3)
    resumed = restore(whole)
    for monitor in (whole, resumed):
        monitor.update_many(LOSSES[cut:])
    assert resumed.to_dict() | {"runs": []} == whole.to_dict() | {"runs": []}
    assert (resumed.lower, str(resumed.report())) == (whole.lower, str(whole.report()))
    same_tables(resumed.history(), whole.history())


def test_json_resumes_in_another_process(tmp_path):
    monitor = RiskMonitor()
    monitor.update_many(LOSSES[:5000])
    (tmp_path / "m.json").write_text(json.dumps(monitor.to_dict()))
    monitor.update(0.25)
    code = (
        "import json, sys, riskcert;"
        "m = riskcert.RiskMonitor.from_dict(json.load(open(sys.argv[1])));"
        "m.update(0.25); print(m.upper)"
    )
    assert float(in_another_process(code, tmp_path / "m.json", hash_seed=1).stdout) == monitor.upper


def test_the_guard_knows_text_rows_in_another_process(tmp_path):
    code = """
import os, pickle, sys, riskcert
from river import dummy
path = sys.argv[1]
known = os.path.exists(path)
model = pickle.load(open(path, "rb")) if known else riskcert.certify(dummy.PriorClassifier())
for i in range(300)[:: -1 if known else 1]:
    model.learn_one({"word": f"w{i}", "gap": None}, f"label {i % 3}")
with open(path, "wb") as file:
    pickle.dump(model, file)
print(model.monitor.row()["new_rows"])
"""
    first, second = (in_another_process(code, tmp_path / "m.pkl", hash_seed=s) for s in (1, 2))
    assert first.stdout == second.stdout == "299\n"
    assert "ReplayWarning" in second.stderr


def test_own_bounds_travel_in_a_pickle_and_are_handed_back_to_json():
    monitor = RiskMonitor(bounds=[Constant(), "anytime"])
    monitor.update(0.5)
    assert pickle.loads(pickle.dumps(monitor)).row() == monitor.row()
    assert RiskMonitor.from_dict(monitor.to_dict(), bounds=[Constant()]).row() == monitor.row()
    with pytest.raises(ValueError, match="your own bound 'constant'"):
        RiskMonitor.from_dict(monitor.to_dict())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "Upgrade riskcert"),
        ({"anytime_version": 2}, "Upgrade riskcert"),
        ({"format": "other"}, "not a saved monitor"),
        ({"sums": {}}, "damaged"),
        ({"n": 7}, "damaged"),
    ],
)
def test_a_saved_form_that_cannot_be_read_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        RiskMonitor.from_dict(RiskMonitor().to_dict() | change)
