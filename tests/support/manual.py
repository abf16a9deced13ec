"""Runs the examples in the manual."""

import asyncio
import json
import re
import subprocess

from tests.support.programs import ROOT, needs_a_process


def blocks(page):
    """Each fenced block of the page, as (language, text)."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


async def run_shell(script, timeout=120, **options):
    needs_a_process()
    command = ["bash", "-euo", "pipefail", "-c", script]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def json_values(text):
    """Every top-level JSON object that a command printed."""
    return [json.loads(found) for found in re.findall(r"^\{$.*?^\}$", text, re.MULTILINE | re.DOTALL)]


def within(shown, actual):
    """Whether what the page shows is the actual answer, less some fields."""
    if isinstance(shown, dict):
        return all(key in actual and within(value, actual[key]) for key, value in shown.items())
    if isinstance(shown, list):
        return len(shown) == len(actual) and all(map(within, shown, actual))
    return shown == actual
