"""Runs a page of the manual. `python tests/manual.py PAGE...` rewrites the outputs that it shows.

A page's `python` and `sh` blocks run in order, in one folder and one namespace. A `text` block
right after one is its output, in which "..." stands for anything. Other blocks do not run, and nor
does one marked `<!-- needs MODULE -->` where that module is missing.
"""

import doctest
import io
import multiprocessing
import os
import re
import runpy
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import riskcert

BLOCK = re.compile(
    r"^(?:<!-- needs (?P<needs>\w+) -->\n)?"
    r"```(?P<language>python|sh)\n(?P<code>(?:(?!```).*\n)*)```\n"
    r"(?:\n```text\n(?P<shown>(?:(?!```).*\n)*)```)?",
    re.MULTILINE,
)
# Each page gets a process of its own, forked from one that has paid for the slow imports.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["riskcert.river", "riskcert.sklearn", "river.datasets", "pandas"])


def blocks(page):
    # The README's shell commands install the package and start these tests; .ci/run checks them.
    languages = ("python",) if page.name == "README.md" else ("python", "sh")
    return [
        block
        for block in BLOCK.finditer(page.read_text("utf-8"))
        if block["language"] in languages and (not block["needs"] or find_spec(block["needs"]))
    ]


def _run(steps, folder):
    os.chdir(folder)
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ |= {"MPLBACKEND": "Agg", "MLFLOW_DISABLE_TELEMETRY": "true"}
    warnings.simplefilter("error", riskcert.ReplayWarning)
    main = sys.modules["__main__"] = ModuleType("__main__")
    outputs = []
    for language, code in steps:
        with redirect_stdout(io.StringIO()) as printed:
            if language == "python":
                exec(code, vars(main))
            elif language == "script":
                runpy.run_path(code, run_name="__main__")
            else:
                result = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
                assert result.returncode == 0, code + result.stdout + result.stderr
                print(result.stdout, end="")
        outputs.append(printed.getvalue())
    return outputs


def run(steps):
    """What each (language, code) prints."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, CONTEXT) as process:
        return process.submit(_run, steps, folder).result()


def outputs(page):
    """Each block that shows an output, with what it prints now."""
    found = blocks(page)
    printed = run([block.group("language", "code") for block in found])
    return [pair for pair in zip(found, printed, strict=True) if pair[0]["shown"] is not None]


def agrees(shown, printed):
    flags = doctest.ELLIPSIS | doctest.DONT_ACCEPT_TRUE_FOR_1
    return doctest.OutputChecker().check_output(shown, printed, flags)


def rewrite(page):
    text = page.read_text("utf-8")
    for block, printed in reversed(outputs(page)):
        if not agrees(block["shown"], printed):
            text = text[: block.start("shown")] + printed + text[block.end("shown") :]
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    import manual  # a process can find this module by its name, but not as __main__

    for name in sys.argv[1:]:
        manual.rewrite(Path(name))
