import json
import os

import matplotlib
import pytest
from hypothesis import settings

from riskcert.cli import main

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
matplotlib.use("Agg")
settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def cli(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line, content=None):
        if content is not None:
            (tmp_path / "data").write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        status = main(line.split())
        out, err = capsys.readouterr()
        return json.loads(out) if status == 0 and "--json" in line else (status, out + err)

    return call
