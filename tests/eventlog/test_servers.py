"""The test support's own promises."""

import subprocess
import sys

import psycopg
import pytest

from tests.support.ports import free_ports
from tests.support.programs import ROOT, needs_a_process, require


def test_a_private_postgres_keeps_its_data_and_address_through_a_crash(private_postgres):
    url = private_postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 7")
    private_postgres.stop()
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(url)
    private_postgres.start()
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT * FROM kept").fetchall() == [(7,)]


def test_ports_that_one_process_was_given_are_not_given_to_another():
    mine = free_ports(25)
    program = f"""
import itertools
from tests.support import ports
ports._cursor = itertools.count(({mine.start} - ports._FIRST) // ports._BLOCK)
print(*ports.free_ports(25))
"""
    theirs = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT).split()
    assert len(theirs) == 25
    assert set(mine).isdisjoint(map(int, theirs))


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)])
def test_a_missing_program_fails_in_ci_and_skips_elsewhere(monkeypatch, ci, outcome):
    needs_a_process()
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="install no-such-program") as raised:
        require("no-such-program")
    assert raised.type is outcome
