"""Each row of docs/limits.md names its constants in a comment."""

import importlib
import re
from datetime import timedelta

from tests.support.programs import ROOT

ROWS = re.findall(
    r"^\| (?!\*\*|What )(.*?) \| (.*?)(?: <!-- (.*) -->)? \|$", (ROOT / "docs/limits.md").read_text(), re.M
)
UNITS = {"": 1, " MiB": 2**20, " days": timedelta(days=1), " hours": timedelta(hours=1)}
MODULES_OF_LIMITS = (
    "model.bounds",
    "access.throttle",
    "serving.entries",
    "serving.parts",
    "web.limits",
    "inventory.api.apply",
)


def constant(name):
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(f"headend.{module}"), attribute)


def test_the_figures_in_the_manual_are_the_constants():
    for what, text, names in ROWS:
        figures = re.findall(r"(\d[\d,]*)( MiB| days| hours)?", text)
        shown = [int(digits.replace(",", "")) * UNITS[unit] for digits, unit in figures]
        assert shown == [constant(name) for name in names.split()], what


def test_the_manual_leaves_out_no_limit():
    stated = {name for *_, names in ROWS for name in names.split()}
    limits = {
        f"{module}.{name}"
        for module in MODULES_OF_LIMITS
        for name in vars(importlib.import_module(f"headend.{module}"))
        if re.search(r"^MAX_|_BURST$|_PER_SECOND$", name)
    }
    assert limits - stated == {"model.bounds.MAX_REPORTED_VIOLATIONS"}
