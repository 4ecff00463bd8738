"""Runs the benchmarks, or those named, and writes their tables into the two pages."""

import importlib
import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
PAGES = DOCS / "benchmarks.md", Path(__file__).parent / "cases.md"
PARTS = (
    "validity",
    "tightness",
    "deployment",
    "present",
    "replay",
    "labels",
    "judges",
    "scorecard",
    "watching",
    "paired",
    "wrapping",
    "speed",
    "wide",
    "logs",
    "logged",
)


def machine():
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    packages = (
        "numpy",
        "river",
        "scikit-learn",
        "mapie",
        "sequential-analysis",
        "vw-estimators",
        "ville",
        "fairlearn",
        "ppi-python",
    )
    software = ", ".join(f"{name} {version(name)}" for name in packages)
    processor = names[0] if names else platform.processor()
    return [
        ["Hardware", "Software"],
        [f"{processor}, {os.cpu_count()} cores", f"Python {platform.python_version()}, {software}"],
    ]


def write(name, rows):
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    table = "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])
    print(f"\n{table}", flush=True)
    (page,) = (page for page in PAGES if f"<!-- {name} -->" in page.read_text("utf-8"))
    before, rest = page.read_text("utf-8").split(f"<!-- {name} -->")
    after = rest.split("<!-- end -->", 1)[1]
    page.write_text(f"{before}<!-- {name} -->\n{table}\n<!-- end -->{after}", "utf-8")


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"There is no benchmark {', '.join(unknown)}; choose from {', '.join(PARTS)}.")
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    for part in sys.argv[1:] or PARTS:
        for name, rows in importlib.import_module(part).tables(DOCS / "images").items():
            write(name, rows)
    write("machine", machine())
