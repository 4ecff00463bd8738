import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import riskcert

ROOT = Path(riskcert.__file__).parent
LAYERS = [
    {"__main__", "cli"},
    {"experiments", "logged"},
    {"evaluation", "merging"},
    {"hosts"},
    {"adapters"},
    {"river", "sklearn"},
    {"scoring"},
    {"stream"},
    {"results"},
    {"paired"},
    {"scorecard"},
    {"losses", "metrics"},
    {"monitor"},
    {"judging", "sinks"},
    {"bounds", "processes"},
    {"martingale"},
    {"_extras", "_numeric", "_printing", "_signals", "_time", "_warnings", "_wording", "storage"},
]
BESIDE = {"pages", "plots", "tables"}
"""These read the layers through public names, and a layer may call them only inside a function."""
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imports(path):
    """Each riskcert module that the file names, also in import_module, and if at the top."""
    tree = ast.parse(path.read_text("utf-8"))
    for node in ast.walk(tree):
        names = []
        if isinstance(node, ast.ImportFrom):
            named = [f"{node.module}.{alias.name}" for alias in node.names]
            names = [name if name in MODULES else node.module for name in named]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            text = ast.unparse(node.args[0]).lstrip("f").strip("'")
            names = [
                name for name in MODULES if re.fullmatch(re.sub(r"\{.*\}", r"\\w+", text), name)
            ]
            if "host_of" in text:
                names = ["riskcert.river", "riskcert.sklearn", "riskcert.adapters"]
        yield from ((name, node in tree.body) for name in names if name.startswith("riskcert."))


def test_imports_point_down_only():
    depth = {name: level for level, names in enumerate(LAYERS) for name in names}
    for module, path in MODULES.items():
        for name, is_at_top in imports(path) if module != "riskcert" else ():
            home, target = module.split(".")[1], name.split(".")[1]
            if target in BESIDE:
                assert not is_at_top or home in BESIDE or depth[home] <= 1, f"{module}: {name}"
            elif home not in BESIDE:
                assert depth[target] >= depth[home], f"{module}: {name}"


def test_the_check_sees_import_module():
    assert ("riskcert.cli.run", False) in imports(MODULES["riskcert.cli"])
    assert ("riskcert.sklearn", False) in imports(MODULES["riskcert.hosts"])


def test_modules_import_each_other_in_no_circle_even_inside_functions():
    graph = {module: {name for name, _ in imports(path)} for module, path in MODULES.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(MODULES)


def test_no_package_imports_anothers_private_names():
    for module, path in MODULES.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("riskcert."):
                assert not [a.name for a in node.names if re.match("_[^_]", a.name)], module


def test_the_core_loads_no_heavy_library():
    code = (
        "import sys, riskcert; riskcert.certify; riskcert.RiskMonitor().report(); "
        "print({'river', 'sklearn', 'matplotlib', 'scipy', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_every_public_name_loads():
    assert all(getattr(riskcert, name) for name in dir(riskcert))
