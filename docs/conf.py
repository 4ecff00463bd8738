"""Sphinx's settings for the manual and the API reference."""

import re

import riskcert

project, release = "riskcert", riskcert.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = exclude_patterns = ["_templates"]

myst_heading_anchors = 3
default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = napoleon_use_rtype = False

html_theme = "furo"
html_theme_options = {"light_css_variables": {"code-font-size": "72%"}}  # 100 columns fit
html_show_copyright = html_copy_source = False


def escape_bars(app, what, name, thing, options, lines):
    """In our prose |x| is an absolute value, which reStructuredText would take for a variable."""
    lines[:] = [
        line if re.match(r"\s*(>>>|\.\.\.) ", line) else re.sub(r"(``.*?``)|\|", _bar, line)
        for line in lines
    ]


def _bar(found):
    return found[1] or r"\|"


def offer_downloads(app, name, source):
    """Markdown outside this folder is no page of the site, so a link to it gives the file."""
    source[0] = re.sub(r"\]\((\.\./[\w/]+\.md)(#[\w-]+)?\)", r"](path:\1)", source[0])


def setup(app):
    app.connect("source-read", offer_downloads)
    app.connect("autodoc-process-docstring", escape_bars)
