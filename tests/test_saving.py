import io
import json
import math
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from support import Either, coin_flips, logistic, same_tables

from riskcert import RiskMonitor, bounds, certify
from riskcert.stream.fingerprints import row_key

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
        ({"version": 4}, "Upgrade riskcert"),
        ({"anytime_version": 2}, "Upgrade riskcert"),
        ({"format": "other"}, "not a saved monitor"),
        ({"sums": {}}, "damaged"),
        ({"n": 7}, "damaged"),
    ],
)
def test_a_saved_form_that_cannot_be_read_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        RiskMonitor.from_dict(RiskMonitor().to_dict() | change)


def changed(saved, path, value):
    *outer, last = path.split(".")
    part = saved
    for name in outer:
        part = part[name]
    part[last] = value
    return saved


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("sums.partial", 3.0, "do not give the bound that was saved"),
        ("sums.partial", -3.0, "outside their range"),
        ("sums.total", math.nan, "not a finite number"),
        ("sums.states.anytime", [-1.0] * 8, "contradict"),
        ("sums.n", 2.5, "number of rows"),
        ("delta", 0.2, "do not give the bound"),
        ("history.anytime", [0.5], "differ in length"),
        ("account.counts.unscored", -1, "negative"),
        ("sums.states", {}, "state is missing"),
    ],
)
def test_inconsistent_state_is_refused_by_name(path, value, message):
    monitor = RiskMonitor()
    monitor.update_many(LOSSES[:100])
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        RiskMonitor.from_dict(changed(monitor.to_dict(), path, value))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("version", 4, "Upgrade riskcert"),
        ("scorer.guard.memory.features.tags", b"", "lost fingerprints"),
        ("scorer.guard.memory.features.bucket_sizes", b"junk", "damaged"),
        ("scorer.monitor", RiskMonitor(loss_range=(0, 2)), "another loss"),
        ("scorer.recorder.queue", {}, "damaged or incomplete"),
    ],
)
def test_a_damaged_wrapper_is_refused_by_name(path, value, message):
    model = Either("river", delayed=True).learn(coin_flips(20)).model
    with pytest.raises(ValueError, match=message):
        type(model).__new__(type(model)).__setstate__(changed(model.__getstate__(), path, value))


EVERYTHING = {"metrics": ["recall"], "by": "on", "tolerance": 0.9, "window": 50}


@pytest.mark.filterwarnings("ignore::riskcert.ReplayWarning")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"snapshots": True},
        {"delayed": True, "snapshots": True},
        {"label_budget": 0.3, "seed": 1},
    ],
    ids=str,
)
def test_a_wrapper_resumes_exactly_and_its_pickle_names_only_public_classes(options):
    rows = [(x | {"on": x["u"] > 0.5}, y) for x, y in coin_flips(400)] * 2

    def feed(model, steps):
        for at in steps:
            model.predict_one(rows[at][0], row_id=at)
            if at >= 3:
                model.learn_one(*rows[at - 3], row_id=at - 3)
        return model

    whole = feed(certify(logistic(), **EVERYTHING, **options), range(500))
    named = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(name if module.startswith("riskcert") else None)
            return super().find_class(module, name)

    resumed = feed(Reader(io.BytesIO(pickle.dumps(whole))).load(), range(500, 800))
    assert named <= {None, "CertifiedClassifier", "RiskMonitor", "Scorecard", "restore"}
    feed(whole, range(500, 800))
    same_tables(resumed.monitor.history(), whole.monitor.history())
    assert str(resumed.monitor.report()) == str(whole.monitor.report())
    assert str(resumed.scorecard) == str(whole.scorecard)


@pytest.mark.filterwarnings("ignore:Conversion of an array")
@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
def test_a_saved_fingerprint_does_not_depend_on_the_version_of_numpy(shape):
    """NumPy 2.2 converts each of these cells to a float, and 2.4 only the first."""
    assert row_key({"a": np.full(shape, 0.3), "b": 1}) == row_key({"a": 0.3, "b": 1})
