"""One browser and one cluster for each file of tests. Each test keeps to a namespace of its own."""

import shutil

import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.support.fleet import embedded
from tests.support.programs import require

expect.set_options(timeout=30_000)

# Pages then poll every 0.4 s, and tests spend less time waiting for the next update.
_HURRY = "{ const wait = setTimeout; window.setTimeout = (call, ms) => wait(call, ms / 5); }"

shared = pytest_asyncio.fixture(scope="module", loop_scope="module")


@shared
async def browser():
    program = shutil.which("chromium-browser") or shutil.which("google-chrome") or require("chromium")
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=program)


@shared
async def plane(tmp_path_factory):
    async with embedded(tmp_path_factory.mktemp("console")) as plane:
        yield plane


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, request):
    """The test fails if a script throws, or if the page tries what its policy forbids, such as loading from outside."""
    faults = []
    async with await browser.new_context() as context:
        if not request.node.get_closest_marker("long"):
            await context.add_init_script(_HURRY)
        page = await context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield page
    assert faults == []
