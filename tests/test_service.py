"""The example of a service, run as a program."""

import re
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parent.parent / "examples" / "service.py"


def test_one_certificate_covers_every_prediction_across_a_restart():
    run = subprocess.run([sys.executable, SCRIPT], capture_output=True, text=True, timeout=300)
    assert (run.returncode, run.stderr) == (0, "")
    at_start, at_restart = map(int, re.findall(r"with (\d+) labels", run.stdout))
    assert at_start == 0 < at_restart
    assert "1,500 predictions are covered, and 0 are pending." in run.stdout
    upper, truth = map(float, re.findall(r"0\.\d+", run.stdout))
    assert 0.1 < truth < upper < truth + 0.06
