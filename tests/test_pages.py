"""The page for sign-off."""

import os
import pickle
import shutil
import subprocess
from html.parser import HTMLParser

import pandas as pd
import pytest
from sklearn.linear_model import SGDClassifier

import riskcert
from riskcert.pages import sign_off

NAME = '<script>alert("x")</script> $\\frac$'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data + " "


@pytest.fixture(scope="module")
def summary():
    log = pd.DataFrame({"y": [1, 1, 0, None] * 250, "p": 1, "g": ["FR"] * 500 + [NAME] * 500})
    options = {"metrics": ["precision"], "by": "g", "unlabelled": "unknown"}
    return riskcert.certify_log(log, label="y", prediction="p", **options)


def test_the_page_has_every_part_stands_alone_and_keeps_names_as_text(summary, tmp_path):
    verdicts = [summary.monitor.gate(0.9), summary.scorecard.meets("precision >= 0.99")]
    text = summary.report().to_html(tmp_path / "page.html", verdicts=verdicts)
    assert (tmp_path / "page.html").read_text("utf-8") == text
    page = Page(text)
    for expected in (
        summary.monitor.report().claim,
        "Not passed",
        "precision >= 0.99 is refuted",
        NAME,
        "Labels that never came, each taken at its worst for each bound: 250.",
        "A log cannot show how it was made",
        "either is wrong is at most 0.1",
        f"riskcert {riskcert.__version__}",
    ):
        assert expected in page.text
    assert "script" not in page.tags
    assert [link[:15] for link in page.links] == ["data:image/png;"] * 2


def test_the_verdict_is_never_greener_than_the_gate():
    monitor = riskcert.RiskMonitor(tolerance=0.1)
    assert "nothing is certified yet" in monitor.report().to_html()
    monitor.update_many([0] * 1000)
    passed = monitor.gate(0.5)
    assert "No requirement was set" in sign_off(monitor)
    assert "<b>Passed" in monitor.report().to_html(verdicts=passed)
    monitor.update_many([1] * 100)
    for verdicts in ((), passed):
        assert "<b>Not passed" in sign_off(monitor, verdicts=verdicts)


def test_each_kind_of_report_has_a_page(summary):
    card = riskcert.Scorecard(["p50"])
    card.update_many(range(300), [0] * 300)
    assert "p50 as rows came in" in card.report().to_html()
    for report in summary.report().parts:
        assert "1,000" in pickle.loads(pickle.dumps(report)).to_html()
    model = riskcert.certify(SGDClassifier(random_state=0), metrics=["recall"])
    page = Page(sign_off(model.fit([[k] for k in range(99)], [k % 2 for k in range(99)])))
    assert ("error rate" in page.text, "recall" in page.text) == (True, True)
    paired = riskcert.PairedMonitor(["a", NAME])
    paired.update_many([[0, 1]] * 99)
    assert NAME in Page(sign_off(paired)).text
    with pytest.raises(TypeError, match="one of each"):
        sign_off(card, card)


@pytest.mark.skipif(not (shutil.which("chromium") or os.environ.get("CI")), reason="needs Chromium")
def test_the_page_opens_in_a_browser(summary, tmp_path):
    sign_off(summary, path=tmp_path / "page.html")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}/profile"]
    shown = subprocess.run([*command, (tmp_path / "page.html").as_uri()], capture_output=True)
    page = Page(shown.stdout.decode())
    assert (page.tags.count("table"), NAME in page.text) == (3, True)
