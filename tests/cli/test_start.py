"""What keeps the start of the command short."""

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from headend.cli.main import app, narrowed_to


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
