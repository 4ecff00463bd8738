"""The page for sign-off."""

import os
import pickle
import shutil
import subprocess
from datetime import timedelta
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import SGDClassifier

import riskcert
from riskcert.judging import Caveat, Kind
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
    assert [link[:15] for link in page.links] == ["data:image/png;"] * 3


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


@pytest.mark.parametrize("word", ["undecided", "met", True, 1, None, np.True_, object()])
def test_only_a_verdict_is_a_pass(word):
    monitor = riskcert.RiskMonitor()
    monitor.update_many([0] * 100)
    for verdicts in (word, [word], [monitor.gate(0.5), word]):
        with pytest.raises(TypeError, match="results of gate"):
            sign_off(monitor, verdicts=verdicts)


def test_every_verdict_is_shown_with_what_was_required():
    card = riskcert.Scorecard(["recall", "precision"], history=False)
    card.update_many([1, 1, 0, 0] * 100, [1, 1, 1, 0] * 100)
    asked = ["recall >= 0.5", "precision >= 0.66", "precision >= 0.99"]
    page = sign_off(card, verdicts=map(card.meets, asked))
    text = " ".join(Page(page).text.split())
    assert "<b>Not passed" in page
    for condition, status in zip(asked, ["Met", "Undecided", "Refuted"], strict=True):
        assert f"Required: {condition}. {status}." in text


@pytest.mark.parametrize("kind", Kind)
def test_a_caveat_fails_the_page_by_its_kind_and_prose_never_does(kind):
    card = riskcert.Scorecard(["accuracy"], history=False)
    passed = riskcert.RiskMonitor()
    passed.update_many([0] * 100)
    card.notes["!alarm"] = "The alarm fired."
    caveat = Caveat(kind, "Something was found.")
    card.account.note(caveat)
    page = sign_off(card, verdicts=passed.gate(0.5))
    blocks = kind in (Kind.ALARM, Kind.LATEST_ROWS, Kind.SEGMENTS, Kind.PROBABILITIES)
    assert ("<b>Not passed" in page, "<b>Passed" in page) == (blocks, not blocks)
    assert "Something was found." in page


def test_a_comparisons_page_shows_its_verdicts_and_its_metrics():
    y = np.arange(600) % 2
    predictions = {"new": y, "old": y * (np.arange(600) % 3 > 0)}
    paired = riskcert.PairedMonitor(list(predictions))
    paired.update_many(np.transpose([guess != y for guess in predictions.values()]))
    card = riskcert.PairedScorecard(list(predictions), ["recall", "precision"])
    card.update_many(y, predictions)

    won = paired.verdict("new", "old", margin=0.05)
    page = sign_off(paired, card, verdicts=won.decision)
    assert "<b>Passed" in page
    assert "Required: new beats old on risk by 0.05." in page
    assert "confidence: new beats old on risk." in page
    assert "<td>recall</td><td>new - old</td><td>1 - 0.667</td>" in page
    with pytest.raises(TypeError, match="decision"):
        sign_off(paired, verdicts=won)
    for metric, status in ("recall", "Refuted"), ("precision", "Undecided"):
        page = sign_off(card, verdicts=card.verdict("old", "new", metric).decision)
        assert "<b>Not passed" in page
        assert f"Required: old beats new on {metric}. <b>{status}" in page


def test_a_held_out_page_has_its_bound_its_card_and_its_verdicts():
    X = np.random.default_rng(0).normal(size=(1000, 1))
    result = riskcert.holdout(
        riskcert.adapt(lambda X: X[:, 0] > 0.3), X, X[:, 0] > 0, metrics="recall"
    )
    verdicts = [result.gate(0.5), result.meets("recall >= 0.9")]
    for source in (result, result.report()):
        text = " ".join(Page(sign_off(source, verdicts=verdicts)).text.split())
        for expected in (result.report().claim, "1,000 held-out rows", "Not passed"):
            assert expected in text
        assert "Required: risk <= 0.5. Met." in text
        assert "Required: recall >= 0.9. Refuted." in text


def test_a_week_of_trouble_in_one_segment_fails_the_page_and_is_drawn():
    card = riskcert.Scorecard(["recall"], window=timedelta(days=7), watch="recall >= 0.8")
    k = np.arange(18_000)
    segment = np.where(k % 2, "BR", "FR")
    days = np.datetime64("2026-01-01") + k // 200
    flagged = (segment == "FR") | (k < 16_600) | (k % 10 == 1)
    card.update_many(
        np.ones(16_600), flagged[:16_600], segment=segment[:16_600], time=days[:16_600]
    )
    earlier = card.meets("recall >= 0.8")
    card.update_many(np.ones(1400), flagged[16_600:], segment=segment[16_600:], time=days[16_600:])

    page = sign_off(card, verdicts=earlier)
    assert earlier
    assert "<b>Not passed" in page
    for expected in ("has fired: recall in BR", "The latest rows", "recall in BR as rows came in"):
        assert expected in page
    assert f"<td>BR</td><td>{card.recent['recall', 'BR'].value:.4g}</td>" in page
    assert "<b>Not passed" in pickle.loads(pickle.dumps(card.report())).to_html()


def test_a_segment_that_is_down_is_a_caution_though_only_the_whole_was_required():
    card = riskcert.Scorecard(["recall"])
    k = np.arange(20_000)
    card.update_many(np.ones(20_000), (k % 20 > 0) | (k < 19_000), segment=k % 20)
    page = sign_off(card, verdicts=card.meets("recall >= 0.8"))
    assert "<b>Passed" in page
    assert page.count("Not required of each segment") == 1
    assert "recall in 0 as rows came in" in page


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
