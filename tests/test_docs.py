"""The manual and the examples run as written, and the reference is complete."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import manual
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FOR_LOOKING_UP = ("index", "glossary", "architecture", "proofs", "benchmarks")
PRINTS = {
    "champion_challenger": "Better by 0.05: challenger",
    "compare_certificates": "wald",
    "few_labels": "Rows with a label: ",
    "log_to_mlflow": "'n': 1249.0",
    "paper_autoregressive": "d(a) = 5.333, bound 2 exp(-n x^2 / 27)",
    "paper_idla": "a = 25/96: c_n = [4.    3.222",
    "paper_learning": "(3.32) = 0.1149 (printed as 0.220), (3.33) = 0.975",
    "paper_martingale": "c(49/72) = 4/5",
    "scorecard_by_segment": "Met: recall >= 0.8.",
    "stop_at_target": "the one model that was frozen",
    "wrap_river": "empirical risk 0.1072",
    "wrap_sklearn": "1,765 rows scored",
}
USER_MODULES = [
    "riskcert",
    "riskcert.adapters",
    "riskcert.bounds",
    "riskcert.evaluation",
    "riskcert.experiments",
    "riskcert.logged",
    "riskcert.losses",
    "riskcert.martingale",
    "riskcert.metrics",
    "riskcert.monitor",
    "riskcert.processes.autoregressive",
    "riskcert.processes.idla",
    "riskcert.river",
    "riskcert.scorecard",
    "riskcert.sklearn",
]
FOR_OTHER_LAYERS = {"Measure", "adapter_for", "is_classifier", "resolve", "wrap"}


def listed_in_reference():
    for section in (
        (ROOT / "docs" / "reference.rst").read_text("utf-8").split("currentmodule:: ")[1:]
    ):
        for name in re.findall(r"^   (\w[\w.]*)$", section, re.MULTILINE):
            yield f"{section.split()[0]}.{name}"


PUBLIC = list(listed_in_reference())


@pytest.mark.parametrize("script", PRINTS)
def test_example(script):
    assert PRINTS[script] in manual.run([("script", str(ROOT / "examples" / f"{script}.py"))])[0]


def test_every_example_is_run():
    scripts = {path.stem for path in (ROOT / "examples").glob("*.py")}
    assert {name for name in scripts if not name.startswith("service")} == set(PRINTS)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if not p.stem.startswith(FOR_LOOKING_UP)], ids=lambda p: p.stem
)
def test_page_prints_what_it_shows(page):
    assert manual.blocks(page)[0]["shown"], "a page starts with an example and its output"
    for block, printed in manual.outputs(page):
        if not manual.agrees(block["shown"], printed):
            assert printed == block["shown"], f"python tests/manual.py {page} rewrites this"


def test_a_wrong_output_is_caught_and_rewritten(tmp_path):
    page = tmp_path / "page.md"
    text = "```sh\necho 2 >x\n```\n\n```python\nprint(open('x').read())\n```\n\n```text\n{}\n```\n"
    page.write_text(text.format(3))
    [(block, printed)] = manual.outputs(page)
    assert not manual.agrees(block["shown"], printed)
    manual.rewrite(page)
    assert page.read_text() == text.format("2\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\(docs/([\w-]+)\.md", (ROOT / "README.md").read_text("utf-8"))
    assert {*linked, "README", "index"} == {page.stem for page in PAGES}


@pytest.mark.parametrize("module", USER_MODULES)
def test_the_reference_lists_every_public_name(module):
    listed, exported = list(map(resolve_name, PUBLIC)), import_module(module)
    names = [name for name in exported.__all__ if callable(getattr(exported, name))]
    assert {name for name in names if getattr(exported, name) not in listed} <= FOR_OTHER_LAYERS


def section(text, title):
    """The names that a numpydoc section describes, or None if there is no such section."""
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^[\w ]+\n-+\n|\Z)", text, re.MULTILINE | re.DOTALL)
    heads = found and re.findall(r"^\S[^:\n]*", found[1], re.MULTILINE)
    return found and set(re.findall(r"\w+", " ".join(heads)))


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_is_complete(name):
    thing = resolve_name(name)
    text = inspect.cleandoc(thing.__doc__ or "")
    assert doctest.DocTestParser().get_examples(text.partition("Examples\n---")[2]), "no doctest"
    if inspect.isclass(thing) and issubclass(thing, Warning):
        return
    parameters, attributes = section(text, "Parameters"), section(text, "Attributes")
    if not inspect.isclass(thing):
        assert section(text, "Returns"), "no Returns"
    elif not parameters:
        # A result, or a base class: users read it, and do not call it.
        assert attributes, "no Parameters or Attributes"
        return
    taken = {name for name in inspect.signature(thing).parameters if not name.startswith("_")}
    if "options" in (parameters or ()):
        taken -= set(inspect.signature(resolve_name("riskcert.Options")).parameters)
    assert taken <= (parameters or set()), "parameters that are not described"
