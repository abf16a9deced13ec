"""What holds for every page: its links lead somewhere, and the paths, commands and flags that it shows exist."""

import re

import pytest
import typer.main

from headend.cli.commands.hold import HoldGroup
from headend.cli.main import app
from tests.support.manual import blocks
from tests.support.programs import ROOT

GUIDE = ROOT / "CONTRIBUTING.md"
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", GUIDE, *MANUAL]
SOURCE_PATH = re.compile(r"(libs|services|protos|tests|examples|deploy|docs)/[\w./-]*")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert set(re.findall(r"^\| \[.*\]\(docs/(.*)\) \|", PAGES[0].read_text(), re.M)) == {p.name for p in MANUAL}


def source_paths(page):
    """Under a heading that ends in a folder, a short path starts at that folder."""
    for section in re.split(r"(?m)^#+ ", page.read_text()):
        folder = re.match(r".*: `(\S+/)`\n", section)
        for word in re.findall(r"(?<![\w./:-])[\w./-]*[\w/]", section):
            if folder and word != folder[1] and not word.startswith("libs/"):
                if f"`{word}`" in section and word.endswith((".py", "/")):
                    yield ROOT / folder[1] / word
            elif SOURCE_PATH.fullmatch(word):
                yield ROOT / word


@each_page
def test_every_source_path_that_is_named_exists(page):
    assert [str(path.relative_to(ROOT)) for path in source_paths(page) if not path.exists()] == []


def test_the_guide_leads_to_every_package():
    packages = {path.parent for root in ("libs", "services") for path in ROOT.glob(f"{root}/headend/*/__init__.py")}
    assert packages
    assert packages - {folder for path in source_paths(GUIDE) for folder in (path, *path.parents)} == set()


@each_page
def test_every_command_that_is_shown_exists_with_its_flags(page):
    scripts = "\n".join(text for language, text in blocks(page) if language in ("sh", "console", "text"))
    shown = re.findall(r"^(?:\$ )?headend (.*)", scripts.replace("\\\n", ""), re.MULTILINE)
    for line in shown + re.findall(r"`headend ([^`]*)`", page.read_text()):
        command, words = typer.main.get_command(app), re.split(r" [|>#]", line)[0].split()
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            if isinstance(command, HoldGroup) and words[0] not in command.commands:
                words.insert(0, "add")
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        known = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line
