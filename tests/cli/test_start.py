"""What keeps the start of the command short."""

import asyncio
import os
import re

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from headend.cli.main import app, narrowed_to
from tests.support.processes import running_up

LIST_IMPORTS = {"PYTHONVERBOSE": "1"}


def test_each_command_is_built_without_the_others():
    for name in get_command(app).commands:
        assert list(get_command(narrowed_to(name)).commands) == [name]


@pytest.mark.parametrize(
    "line", ["--help", "--version", "--version status", "stauts", "what-if -h", "what_if", "status -x", "stream lst"]
)
def test_the_narrowed_command_answers_like_the_whole(line):
    whole, narrowed = (CliRunner().invoke(each, line.split()) for each in (app, narrowed_to(line.split()[0])))
    assert whole.output
    assert (narrowed.exit_code, narrowed.output) == (whole.exit_code, whole.output)


def imported(output, *packages):
    """Returns the modules that Python's verbose output names, of those that are or lie in one of these."""
    names = set(re.findall(r"^import '([\w.]+)'", output, re.MULTILINE))
    return {name for name in names if any(f"{name}.".startswith(f"{package}.") for package in packages)}


async def test_a_new_server_and_status_load_only_what_they_use(headend, tmp_path):
    async with running_up(tmp_path, env=os.environ | LIST_IMPORTS) as server:
        done = await asyncio.to_thread(headend, "status", "--server", server.target.address, env=LIST_IMPORTS)
        log = server.output()

    assert "streams: 0 declared" in done.stdout
    assert imported(done.stderr, "headend.cli.commands") == {"headend.cli.commands", "headend.cli.commands.status"}
    libraries = ("aiohttp", "aiokafka", "opentelemetry", "rich", "sqlalchemy", "tenacity", "yaml")
    assert not imported(done.stderr, *libraries, "headend.clusterfile", "headend.placement", "headend.wire.streams")

    assert imported(log, "sqlalchemy.dialects.sqlite")
    assert not imported(log, "alembic", "sqlalchemy.orm", "sqlalchemy.dialects.postgresql", "psycopg", "aiokafka")
    assert not imported(log, "authlib", "jwt", "cryptography", "opentelemetry.exporter.otlp", "av", "langcodes", "rich")
    assert not imported(log, "headend.agent", "headend.operations.handlers.encode")
