"""A registry as a destination, the shipped rules, and a real Prometheus that scrapes one."""

import copy
import gc
import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
import urllib.parse
import urllib.request
from importlib.resources import files

import numpy as np
import prometheus_client
import pytest
from prometheus_client.parser import text_string_to_metric_families
from river import dummy, stats
from test_logs_trackers import eventually, free_port, serving

import riskcert
from riskcert import LogWarning, PairedMonitor, RiskMonitor, Scorecard
from riskcert.sinks import PrometheusSink

RULES = str(files("riskcert") / "monitor/logs/alerts.yml")
LOSSES = np.random.default_rng(0).random(2000) < 0.1
needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") or os.environ.get("CI")), reason="apt-get install prometheus"
)


@pytest.fixture
def registry():
    return prometheus_client.CollectorRegistry()


def scraped(registry, name, *labels):
    """One gauge's values by these labels, read back from the text that a server would get."""
    families = text_string_to_metric_families(prometheus_client.generate_latest(registry).decode())
    samples = [s for family in families for s in family.samples if s.name == f"riskcert_{name}"]
    values = {tuple(s.labels.get(key) for key in labels): s.value for s in samples}
    assert len(values) == len(samples)
    return {key[0] if len(key) == 1 else key: value for key, value in values.items()}


def test_gauges_are_computed_when_scraped(registry):
    monitor = RiskMonitor(log=registry, tolerance=0.2, window=100)
    assert scraped(registry, "n", "model") == {"default": 0}
    for losses, alarm in ((LOSSES, 0), (np.ones(100), 1)):
        monitor.update_many(losses)
        assert scraped(registry, "n", "model") == {"default": monitor.n}
        assert scraped(registry, "alarm", "model") == {"default": alarm}
        assert scraped(registry, "pending", "model") == {"default": 0}
        assert scraped(registry, "lower_bound", "model") == {"default": monitor.lower}
        assert scraped(registry, "upper_bound", "bound", "anytime") == {
            (name, str(bound.anytime).lower()): monitor.row()[name]
            for name, bound in monitor.bounds.items()
        }


def test_a_comparison_is_labelled_by_pair(registry):
    paired = PairedMonitor(['a"\n', "b\\"], log=PrometheusSink(registry, model="race"))
    paired.update_many(np.c_[LOSSES, np.zeros(2000)])
    ends = [scraped(registry, f"difference_{end}", "model", "pair") for end in ("lower", "upper")]
    assert ends == [{("race", 'a"\n - b\\'): end} for end in paired.interval(*paired.names)]


def test_models_never_share_a_label(registry):
    old = RiskMonitor(log=PrometheusSink(registry, model="a"))
    other = RiskMonitor(log=PrometheusSink(registry, model="a.1"))
    old.update(0), other.update_many([0, 0])
    with pytest.warns(LogWarning, match="already has a model 'a'"):
        new = RiskMonitor(log=PrometheusSink(registry, model="a"))
    backup = copy.deepcopy(new)
    new.update_many([0] * 3)
    assert scraped(registry, "n", "model") == {"a": 3, "a.1": 2, "a.2": 1, "a.3": 0}
    del old, backup
    gc.collect()
    assert scraped(registry, "n", "model") == {"a": 3, "a.1": 2}


def test_a_scrape_waits_for_an_update(registry):
    monitor, seen = RiskMonitor(log=registry), []
    scrape = threading.Thread(target=lambda: seen.append(scraped(registry, "n", "model")))
    with monitor.lock:
        scrape.start()
        scrape.join(0.05)
        monitor.update(0)
    scrape.join()
    assert seen == [{"default": 1}]


def test_only_the_global_registry_survives_a_pickle(registry):
    with pytest.warns(LogWarning, match="left out of the pickle"):
        pickle.dumps(RiskMonitor(log=registry))
    saved = pickle.dumps(RiskMonitor(log=PrometheusSink(model="saved")))
    gc.collect()
    monitor = pickle.loads(saved)
    monitor.update(0)
    assert scraped(prometheus_client.REGISTRY, "n", "model")["saved"] == 1


def test_bad_options_and_a_missing_extra_are_named(registry, monkeypatch):
    with pytest.raises(TypeError, match="CollectorRegistry"):
        PrometheusSink("fraud")
    with pytest.raises(ValueError, match="empty"):
        PrometheusSink(registry, model="")
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[prometheus\]"'):
        PrometheusSink()


# name: (n, pending, alarm) each minute for three hours, and the alerts that are firing by then
HISTORIES = {
    "healthy": (("0+100x180", "50x180", "0x180"), []),
    "idle": (("900x180", "50x180", "0x180"), []),
    "broken": (("0+100x180", "50x180", "0x170 1x9"), ["RiskcertAlarm"]),
    "unlabelled": (("90000x180", "0+100x180", "0x180"), ["RiskcertNoLabels"]),
    "selective": (("0+5x180", "0+95x180", "0x180"), ["RiskcertMostlyUncovered"]),
    "gone": (("0+100x100", "50x100", "0x100"), ["RiskcertModelGone"]),
}


@needs_prometheus
def test_each_rule_fires_on_its_own_fault_only(tmp_path):
    series = {
        f'riskcert_{gauge}{{model="{model}"}}': values
        for model, (history, _) in HISTORIES.items()
        for gauge, values in zip(("n", "pending", "alarm"), history, strict=True)
    }
    expected = [(alert, model) for model, (_, alerts) in HISTORIES.items() for alert in alerts]
    subprocess.run(["promtool", "check", "rules", RULES], check=True)
    check_firing(tmp_path, series, "1m", "3h", expected)


def check_firing(folder, series, interval, at, expected):
    """That promtool finds just these alerts, each with its model, firing at this time."""
    samples = [{"labels": f'{{alertname="{a}",model="{m}"}}', "value": 1} for a, m in expected]
    firing = 'max by (alertname, model) (ALERTS{alertstate="firing"})'
    case = {
        "interval": interval,
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": firing, "eval_time": at, "exp_samples": samples}],
    }
    (folder / "test.yml").write_text(json.dumps({"rule_files": [RULES], "tests": [case]}))
    subprocess.run(["promtool", "test", "rules", folder / "test.yml"], check=True)


def scrape_into(series, registry, tick):
    """Add one scrape to promtool's input, in which "_" is a missing value."""
    for line in prometheus_client.generate_latest(registry).decode().splitlines():
        if not line.startswith("#"):
            name, value = line.rsplit(" ", 1)
            series[name] = series.get(name, "_ " * tick) + f"{value} "


@needs_prometheus
def test_hours_with_no_label_fire_a_rule_though_max_delay_moves_n(registry, tmp_path):
    def wrapped(name, model=None, **options):
        sink = PrometheusSink(registry, model=name)
        model = model or dummy.PriorClassifier()
        return riskcert.certify(model, delayed=True, max_delay=10, log=sink, **options)

    models = {
        "unknown": wrapped("unknown"),
        "defaulted": wrapped("defaulted", default_label=False),
        "budget": wrapped("budget", label_budget=0.5, seed=0),
        "metrics only": wrapped(
            "metrics only", dummy.StatisticRegressor(stats.Mean()), metrics="p50"
        ),
        "healthy": wrapped("healthy"),
    }
    series = {}
    for tick in range(132):  # six hours with labels and five without, five minutes apart
        for name, model in models.items():
            for row in range(5 * tick, 5 * tick + 5):
                model.predict_one({"x": row}, row_id=row)
                if (tick < 72 or name == "healthy") and (
                    name != "budget" or model.wants_label(row)
                ):
                    model.learn_one({"x": row}, row % 3 == 0, row_id=row)
        scrape_into(series, registry, tick)
    check_firing(tmp_path, series, "5m", "350m", [])
    expected = [("RiskcertNoLabels", name) for name in models if name != "healthy"]
    check_firing(tmp_path, series, "5m", "650m", expected)


@needs_prometheus
def test_a_scorecards_alarm_and_window_fire_rules(registry, tmp_path):
    cards = {
        name: Scorecard(
            ["recall"], window=400, watch="recall >= 0.8", log=PrometheusSink(registry, model=name)
        )
        for name in ("sound", "broken")
    }
    series = {}
    for tick in range(30):
        for name, card in cards.items():
            is_down = name == "broken" and tick >= 24
            card.update_many([1] * 100, [1, not is_down] * 50, segment=["FR", "BR"] * 50)
        scrape_into(series, registry, tick)
    alarms = scraped(registry, "scorecard_alarm", "model", "segment")
    assert [alarms["broken", "BR"], alarms["broken", "FR"], alarms["sound", "BR"]] == [1, 0, 0]
    uppers = scraped(registry, "scorecard_recent_upper", "model", "segment")
    assert uppers["broken", "BR"] == cards["broken"].recent["recall", "BR"].upper
    expected = [("RiskcertScorecardAlarm", "broken"), ("RiskcertMetricMoved", "broken")]
    check_firing(tmp_path, series, "5m", "145m", expected)


@needs_prometheus
def test_a_real_prometheus_reads_the_bound_and_raises_the_alert(registry, tmp_path):
    sink = PrometheusSink(registry, model="fraud")
    monitor = RiskMonitor(log=sink, tolerance=0.2)
    monitor.update_many(LOSSES)
    exporter, _ = prometheus_client.start_http_server(0, "127.0.0.1", registry)
    targets = [{"targets": [f"127.0.0.1:{exporter.server_port}"]}]
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [RULES],
        "scrape_configs": [{"job_name": "service", "static_configs": targets}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    address = f"127.0.0.1:{free_port()}"
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def query(expression):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with urllib.request.urlopen(url, timeout=10) as answer:
            return [float(item["value"][1]) for item in json.load(answer)["data"]["result"]]

    command.append(f"--web.listen-address={address}")
    with exporter, serving(command, f"http://{address}/-/ready", cwd=tmp_path):
        bound = 'riskcert_upper_bound{model="fraud",bound="anytime"}'
        eventually(lambda: query(bound))
        assert query(bound) == [monitor.row()["anytime"]]
        assert query("ALERTS") == []
        monitor.update_many(np.ones(100))
        eventually(lambda: query('ALERTS{alertname="RiskcertAlarm",alertstate="firing"}'))
        assert query("riskcert_n") == [2100]
        exporter.shutdown()
