"""What the commands print, given rows."""

import os
import sys

import pytest
import typer.main
from rich.cells import cell_len
from typer.testing import CliRunner

from headend.cli.commands.history import paired
from headend.cli.commands.status import health_of, print_health
from headend.cli.exits import CommandError
from headend.cli.main import app
from headend.cli.terminal.confirmation import confirm
from headend.cli.terminal.layout import change_row, print_warnings, unmet_row
from headend.cli.terminal.output import print_table, warn
from headend.cli.terminal.progress import progress


def streamer(name, **differences):
    flags = {"connection": "online", "approved": True, "cordoned": False, "draining": False, "duplicate": False}
    load = {"network_kbps": 0, "cpu_percent": 10, "dvr_percent": None}
    limits = {"stream_limit": None, "network_limit_kbps": None, "cpu_limit_percent": 90, "dvr_limit_percent": 90}
    return {"streamer": name, **flags, **load, **limits, **differences}


@pytest.fixture
def terminal():
    """Both ends of one: the program's, and the person's."""
    person, program = os.openpty()
    with open(program, "r+b", buffering=0) as raw, open(person, "r+b", buffering=0) as screen:
        yield raw.fileno(), screen


def test_status_of_5000_troubled_streamers_fits_24_lines_with_the_worst_first(capsys):
    streamers = [streamer(f"node-{index}") for index in range(4_996)]
    streamers += [streamer("x", cpu_percent=80), streamer("y", cpu_percent=95), streamer("z", connection="offline")]
    streamers += [streamer("w", draining=True)]
    failing = [{"stream": f"cam-{i}", "streamer": "x", "role": "ingest", "error": "a\nb"} for i in range(500)]
    inventory = {"braking": True, "problems": ["the brake is on"] * 5, "streamers": streamers, "failing": failing}
    placement = {
        "streams": {"declared": 100_000, "off_air": 20, "waiting": 20, "handovers": 0},
        "unmet": [unmet_row(f"lost-{index}", "ingest", "", 1, {"labels": 5_000}) for index in range(20)],
        "warnings": [{"message": "nobody has gup"}] * 100,
        "held": {},
    }
    print_health(health_of(inventory, placement))
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 24
    assert lines[0] == "problem: the brake is on"
    assert "streams: 100,000 declared, 20 off the air, 20 with unmet demands, 0 moving, 500 failing" in lines
    table = lines.index("streamers: 4,999 online, 1 offline, 1 overloaded, 1 draining") + 2
    assert [line.split()[0] for line in lines[table : table + 4]] == ["z", "y", "w", "x"]


def test_history_pairs_only_the_two_halves_of_one_decision_about_a_counted_role():
    changes = [
        ("1", "add", "b", "ingest", "drain"),
        ("1", "remove", "a", "ingest", "drain"),
        ("1", "remove", "e1", "edge", "no_fit"),
        ("1", "add", "e2", "edge", "no_fit"),
        ("2", "remove", "b", "ingest", "stream_limit"),
        ("3", "add", "c", "ingest", "stream_limit"),
    ]
    events = paired([{"time": time, **change_row(action, "cam", *rest)} for time, action, *rest in changes])
    assert [(event["action"], event["from"], event["to"]) for event in events] == [
        ("move", "a", "b"),
        ("remove", "e1", None),
        ("add", None, "e2"),
        ("remove", "b", None),
        ("add", None, "c"),
    ]


@pytest.mark.parametrize("order", [list, reversed])
def test_history_shows_a_failover_to_the_standby_as_a_move_with_its_cause(order):
    changes = [
        ("remove", "a", "ingest", "streamer_offline"),
        ("remove", "b", "standby", "promotion"),
        ("add", "b", "ingest", "promotion"),
        ("add", "c", "standby", "promotion"),
    ]
    events = paired([{"time": "1", **change_row(action, "cam", *rest)} for action, *rest in order(changes)])
    assert sorted((event["role"], event["from"], event["to"], event["cause"]) for event in events) == [
        ("ingest", "a", "b", "streamer_offline"),
        ("standby", "b", "c", "promotion"),
    ]


def test_a_table_stays_aligned_in_any_script_and_holds_no_escapes(capsys):
    titles = ["正面玄関", "Cafe\u0301", "[bold]{0}", "a\x1b[2J\nb\x9b\u202ec", "می\u200cشود"]
    print_table(["title", "end"], [[title, "|"] for title in titles])
    warn("\x1b]0;x\x07")
    out, err = capsys.readouterr()
    rows = out.splitlines()[1:]
    assert len(set(map(cell_len, rows))) == 1
    assert [row.strip(" |") for row in rows] == [*titles[:3], "a [2J b  c", titles[4]]
    assert err == "headend:  ]0;x \n"


def test_many_warnings_of_one_kind_do_not_hide_one_of_another(capsys):
    print_warnings([{"kind": "stream_stops", "message": "stops"}] * 1_000 + [{"kind": "other", "message": "deleted"}])
    assert capsys.readouterr().out.splitlines()[20:] == [
        "warning: and 980 more of the kind stream_stops; --json lists them all",
        "warning: deleted",
    ]


def test_progress_is_shown_as_plain_text_on_a_terminal_and_nowhere_else(capsys, monkeypatch, terminal):
    with progress("reading") as show:
        show("still reading")
    assert capsys.readouterr() == ("", "")

    program, screen = terminal
    monkeypatch.setenv("TERM", "xterm")
    with open(program, "w", closefd=False) as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        shown = b""
        with progress("reading") as show:
            show("[/bold] 3 left")
            while b"left" not in shown:
                shown += screen.read(4096)
        print("done", file=stderr, flush=True)
        while b"done" not in shown:
            shown += screen.read(4096)
    assert b"[/bold] 3 left" in shown
    assert capsys.readouterr().out == ""


def test_only_a_yes_typed_at_a_terminal_or_given_as_a_flag_confirms(monkeypatch, terminal):
    program, keyboard = terminal
    with open(program, closefd=False) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        keyboard.write(b"Yes\n\n")
        confirm("Delete it?", yes=False)
        with pytest.raises(CommandError, match="nothing was changed"):
            confirm("Delete it?", yes=False)
    with open(os.devnull) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        confirm("Delete it?", yes=True)
        with pytest.raises(CommandError, match="give --yes"):
            confirm("Delete it?", yes=False)


def test_help_lists_every_command_in_a_section():
    listed = {line.split()[0] for line in CliRunner().invoke(app, ["--help"]).stdout.splitlines() if line[:2] == "  "}
    assert set(typer.main.get_command(app).commands) <= listed


def test_every_command_that_ends_by_itself_can_print_json():
    def leaves(group):
        for name, command in group.commands.items():
            yield from leaves(command) if hasattr(command, "commands") else [(name, command)]

    commands = leaves(typer.main.get_command(app))
    without = {name for name, command in commands if not any("--json" in flag.opts for flag in command.params)}
    assert without == {"up", "serve", "agent"}
