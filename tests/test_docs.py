"""The examples, and the code blocks of the README and docs/, run as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PRINTS = {
    "compare_certificates": "wald",
    "log_to_mlflow": "'n': 1249.0",
    "paper_autoregressive": "d(a) = 5.333, bound 2 exp(-n x^2 / 27)",
    "paper_idla": "a = 25/96: c_n = [4.    3.222",
    "paper_learning": "(3.32) = 0.1149 (printed as 0.220), (3.33) = 0.975",
    "paper_martingale": "c(49/72) = 4/5",
    "stop_at_target": "the one model that was frozen",
    "wrap_river": "empirical risk 0.1072",
    "wrap_sklearn": "1,765 rows scored",
}


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    extra = {"PATH": path, "MPLBACKEND": "Agg", "MLFLOW_DISABLE_TELEMETRY": "true"}
    result = subprocess.run(
        command, cwd=folder, env=os.environ | extra, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "ReplayWarning" not in result.stderr
    return result.stdout


def blocks(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_example(script, tmp_path):
    assert PRINTS[script.stem] in run([sys.executable, script], tmp_path)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.stem)
def test_python_blocks(page, tmp_path):
    run([sys.executable, "-c", blocks(page, "python")], tmp_path)


def test_shell_blocks(tmp_path):
    assert "rows scored" in run(
        ["bash", "-ec", blocks(ROOT / "docs" / "command-line.md", "sh")], tmp_path
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
