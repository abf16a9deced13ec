import json
import os
from pathlib import Path

import pytest
import typer.main

from headend.cli.main import app
from headend.model.layout import Role

TWO_SITES = Path(__file__).parents[2] / "examples/two-sites.yaml"
CHANNELS = TWO_SITES.with_name("channels.yaml")
FAILOVER = """
streamers:
  - {name: a, status: {connection: offline, archive_disks: 1, archives: [cam]}}
  - {name: b, status: {archive_disks: 1}}
streams: [{name: cam, sources: ["publish://"], dvr: {backups: 1}}]
assignments: [{stream: cam, streamer: a, role: ingest}]
"""


def test_the_plan_is_printed_in_the_documented_json(headend):
    done = headend("plan", "-", "--json", text=FAILOVER)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == {
        "assignments": [{"stream": "cam", "streamer": "b", "role": "ingest"}],
        "changes": [
            {"action": "remove", "stream": "cam", "streamer": "a", "role": "ingest", "cause": "streamer_offline"},
            {"action": "add", "stream": "cam", "streamer": "b", "role": "ingest", "cause": "streamer_offline"},
        ],
        "unmet": [
            {"stream": "cam", "role": "dvr_backup", "missing": 1, "reasons": {"offline": 1, "already_assigned": 1}},
            {"stream": "cam", "role": "dvr_cleanup", "streamer": "a", "missing": 1, "reasons": {"offline": 1}},
        ],
    }


def test_the_plan_is_printed_as_tables(headend):
    lines = [" ".join(line.split()) for line in headend("plan", "-", text=FAILOVER).stdout.splitlines()]
    assert lines[:3] == ["1 assignment", "STREAM STREAMER ROLE", "cam b ingest"]
    assert "remove cam a ingest streamer_offline" in lines
    assert lines[-2:] == ["cam dvr_backup 1 1 offline, 1 already_assigned", "cam dvr_cleanup 1 a: offline"]


@pytest.mark.parametrize(
    ("file", "roles"),
    [(TWO_SITES, set(Role) - {Role.STANDBY}), (CHANNELS, {Role.INGEST, Role.STANDBY, Role.DVR_BACKUP})],
)
def test_the_examples_show_every_role_without_loading_grpc_sql_or_kafka(headend, file, roles):
    done = headend("plan", file, env={"HEADEND_JSON": "1", "PYTHONPROFILEIMPORTTIME": "1"})
    plan = json.loads(done.stdout)
    assert {assignment["role"] for assignment in plan["assignments"]} == roles
    assert plan["unmet"] == []
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "yaml" in loaded
    assert not loaded & {"grpc", "google.protobuf", "sqlalchemy", "sqlite3", "aiokafka", "aiohttp"}


def test_a_bad_file_exits_2_with_its_place_also_in_an_ascii_locale(headend, tmp_path):
    file = tmp_path / "[bold]site.yaml"
    file.write_text("streams:\n  - name: вход\n", encoding="utf-8")
    done = headend("plan", file, "--json", env={"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"})
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f"{file}:2:5: streams[0].name: ")


def test_a_closed_pipe_ends_the_command_quietly(headend):
    reading, writing = os.pipe()
    os.close(reading)
    done = headend("plan", TWO_SITES, stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, "")


def test_every_flag_has_a_variable_of_the_same_name():
    flags = [
        parameter
        for command in typer.main.get_command(app).commands.values()
        for parameter in command.params
        if parameter.param_type_name == "option"
    ]
    assert flags
    named = [(flag.opts[0], flag.envvar) for flag in flags]
    others = [pair for pair in named if pair[1] != "HEADEND_" + pair[0][2:].upper().replace("-", "_")]
    # On a streamer HEADEND_NAME is the machine's name, which `import --name` must not take for a pattern.
    # The filters of alerts have none, since a variable that is meant for another command would hide alerts.
    assert others == [("--namespace", None), ("--label", None), ("--name", None), ("--name", "HEADEND_NAME_PATTERN")]
