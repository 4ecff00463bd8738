import ast
import subprocess
import sys
from pathlib import Path

import riskcert

LAYERS = [
    {"__main__", "cli"},
    {"experiments", "logged", "plots"},
    {"comparison", "evaluation", "hosts", "tables"},
    {"river", "sklearn"},
    {"scoring"},
    {"losses", "metrics", "scorecard"},
    {"monitor"},
    {"bounds", "processes"},
    {"martingale"},
    {"_extras", "_numeric", "_warnings", "storage"},
]


def test_imports_point_down_only():
    depth = {name: level for level, names in enumerate(LAYERS) for name in names}
    root = Path(riskcert.__file__).parent
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        home = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("riskcert."):
                assert depth[node.module.split(".")[1]] >= depth[home], f"{path}: {node.module}"


def test_the_core_loads_no_heavy_library():
    code = (
        "import sys, riskcert; riskcert.certify; riskcert.RiskMonitor().report(); "
        "print({'river', 'sklearn', 'matplotlib', 'scipy', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_every_public_name_loads():
    assert all(getattr(riskcert, name) for name in dir(riskcert))
