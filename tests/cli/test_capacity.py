"""`headend capacity`, on files and on a running cluster, and the examples of docs/capacity.md."""

import json
import re
import shlex

import pytest
from typer.testing import CliRunner

from headend.cli.main import app
from headend.cli.remote.capacity import capacity_of
from headend.cli.terminal.capacity import print_capacity
from headend.clusterfile.reading import parse_cluster
from headend.placement.api.capacity import asking
from headend.placement.api.capacity.answer import answer
from headend.placement.planner.capacity import additions, room
from headend.v1.capacity_pb2 import GetCapacityRequest
from tests.cli.rig import Operator
from tests.support.manual import blocks
from tests.support.processes import running_up

CAMERA = {"sources": ["rtsp://127.0.0.1:9/cam"]}


def machines(*names, slots=None, **settings):
    return [{"name": name, "limits": {"streams": slots}, **settings} for name in names]


def cameras(count, prefix="cam", **settings):
    return [{"name": f"{prefix}{index}", **CAMERA, **settings} for index in range(count)]


def run(*arguments, file=None, code=0):
    done = CliRunner().invoke(app, arguments, json.dumps(file), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


@pytest.fixture
def told(capsys):
    """Gives the command's words for a cluster, without starting a process."""

    def words(streamers, streams, assignments=(), **request):
        text = json.dumps({"streamers": streamers, "streams": streams, "assignments": assignments})
        found = answer(parse_cluster(text.encode()), GetCapacityRequest(**request))
        print_capacity(capacity_of(found), request.get("like_streamer", ""))
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return words


def test_the_manuals_examples_print_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (_, fleet), *examples = (block for block in blocks("docs/capacity.md") if block[0] in ("yaml", "console"))
    (tmp_path / "racks.yaml").write_text(fleet)
    assert examples
    for _, text in examples:
        command, _, shown = text.removeprefix("$ headend ").partition("\n")
        assert run(*shlex.split(command)).stdout.strip() == shown.strip()


def test_plan_places_as_many_as_were_said_to_fit_and_not_one_more():
    pattern = {"dvr": {"backups": 1}, "standby": True}
    file = {"streamers": machines("a", "b", "c", "d", slots=8, status={"archive_disks": 1})}
    file["streams"] = cameras(2, **pattern)
    found = json.loads(run("capacity", "-", "--like-stream", "cam0", "--json", file=file).stdout)["room"]
    file["assignments"] = json.loads(run("plan", "-", "--json", file=file).stdout)["assignments"]

    def unmet(count):
        more = file | {"streams": file["streams"] + cameras(count, "more", **pattern)}
        return [row["role"] for row in json.loads(run("plan", "-", "--json", file=more).stdout)["unmet"]]

    assert (found["fit"], found["obstacle"]["role"]) == (8, "dvr_backup")
    assert (unmet(8), unmet(9)) == ([], ["dvr_backup"])


def test_a_fleet_with_no_limits_is_bounded_only_by_its_cpu(told, monkeypatch):
    monkeypatch.setattr(room, "MAX_COPIES", 100)
    assert told(machines("a", "b"), cameras(1, transcode={"device": "cpu"}), like_stream="cam0")[-2:] == [
        "No limit bounds the streams like cam0: streamers with no stream or network limit take them.",
        "warning: more than 17 would put a streamer over its CPU limit",
    ]
    assert told(machines("a", slots=500), cameras(1), like_stream="cam0")[-1] == (
        "At least 100 more streams like cam0 would fit."
    )


def test_recordings_that_a_disk_could_not_keep_fit_with_a_warning(told):
    disk = machines("a", slots=10, status={"archive_disks": 1, "archive_gb": 200})  # a day at 4 Mbit/s is 43.2 GB
    lines = told(disk, cameras(1, dvr={"retention": "1d"}), like_stream="cam0")
    assert lines[-3] == "9 more streams like cam0 would fit."
    assert lines[-1] == "warning: more than 3 would leave a streamer too little disk to keep its retentions"


def test_room_in_another_namespace_does_not_count_and_machines_there_do_not_help(told):
    streamers = [*machines("a", slots=3), *machines("b", slots=9, namespace="east")]
    lines = told(streamers, cameras(2) + cameras(1, "east", namespace="east"), like_stream="cam0", like_streamer="a")
    assert "No number of machines like a is enough. 1 more would leave only this:" in lines
    assert "b east0 - - ingest is turned down: namespace" in lines
    assert "1 more stream like cam0 would fit." in lines


def test_machines_in_the_zone_that_is_lost_do_not_help_and_those_in_a_new_one_do(told):
    fleet = machines("a", "b", slots=2, zone="x"), cameras(3)
    assert "zone x cam0, cam1, cam2 - - ingest is lost with the zone; try --in-zone" in told(*fleet, like_streamer="a")
    assert told(*fleet, like_streamer="a", zones=["y"])[-1] == "It would with 2 more like a (2 in y)."


def test_no_machine_is_added_to_the_one_zone_whose_loss_fails_just_because_it_has_the_fewest(told):
    small = [*machines("b1", "b2", slots=1, zone="y"), *machines("c1", "c2", slots=1, zone="z")]
    lines = told(machines("big", slots=9, zone="x") + small, cameras(6), like_streamer="big")
    assert "The fleet does not survive the loss of 1 of its 3 zones." in lines
    assert lines[-1] == "It would with 1 more like big (1 in y)."


def test_the_search_for_machines_stops_at_its_limit(told, monkeypatch):
    monkeypatch.setattr(additions, "MAX_ADDED", 4)
    lines = told([*machines("big", slots=9), *machines("tiny", slots=1)], cameras(9), like_streamer="tiny")
    assert "4 more like tiny would be too few, and no more are tried." in lines


def test_a_lost_standby_fails_the_fleet_only_with_every_role(told):
    fleet = machines("a", "b"), cameras(1, standby=True)
    assert told(*fleet)[0] == "The fleet survives the loss of any one streamer (2 tried)."
    lines = told(*fleet, every_role=True, like_streamer="a")
    assert lines[0] == "The fleet does not survive the loss of 2 of its 2 streamers."
    assert "It would with 1 more like a." in lines


def test_a_stopped_recording_fails_the_fleet_unless_the_ingest_writes_instead(told):
    recorder, recorded = machines("rec", kind="dvr", status={"archive_disks": 1}), cameras(1, dvr={"retention": "1d"})
    assert told(machines("a", "b") + recorder, recorded)[2].startswith("rec - cam0 - dvr_record")
    assert "survives" in told(machines("a", "b", status={"archive_disks": 1}) + recorder, recorded)[0]


def test_a_standby_with_disks_does_not_record_in_place_of_a_lost_recorder(told):
    disks = {"status": {"archive_disks": 1}}
    streamers = [*machines("a", labels=["x"]), *machines("b", **disks), *machines("rec", kind="dvr", **disks)]
    lines = told(streamers, cameras(1, dvr={}, standby=True, labels=["preferred_x"]))
    assert lines[2].startswith("rec - cam0 - dvr_record")


def test_moving_other_streams_makes_room_and_stopping_them_does_not_count(told):
    streamers = [*machines("dish", slots=3, labels=["dish"]), *machines("plain", slots=1)]
    held = [{"stream": name, "streamer": "dish", "role": "ingest"} for name in ("cam0", "cam1", "tv0")]

    def lines(preemption):
        channel = cameras(1, "tv", labels=["required_dish"], priority=5, preemption=preemption)
        return told(streamers, cameras(2) + channel, held, like_stream="tv0")[-2:]

    assert lines("none")[0] == "No more streams like tv0 would fit."
    assert lines("move")[0] == lines("stop")[0] == "1 more stream like tv0 would fit, with 1 move of other streams."
    assert re.fullmatch(r"The next would take the place of the ingest of cam\d\.", lines("stop")[1])


def test_streams_that_already_wait_are_named_and_an_empty_fleet_is_not_said_to_survive(told):
    assert told([], cameras(1))[:2] == [
        "warning: 1 stream already off the air, which is held against no loss: cam0",
        "No streamer that could take a stream is online, so there is none to lose.",
    ]


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--like-stream", "cma0"], 1, "there is no stream named 'cma0': did you mean 'cam0'?"),
        (["--like-streamer", "Alpha"], 1, "there is no streamer named 'Alpha': did you mean 'alpha'?"),
        (["--like-stream", "a b"], 2, "--like-stream"),
        (["--in-zone", "x"], 2, "needs --like-streamer"),
        (["--like-streamer", "alpha", "--in-zone", ""], 2, "must not be empty"),
        (["--timeout", "0.001s"], 1, "Raise --timeout"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(flags, code, words):
    file = {"streamers": machines("alpha"), "streams": cameras(1)}
    assert words in run("capacity", "-", *flags, file=file, code=code).stderr


def test_too_large_a_file_is_refused():
    file = {"streamers": machines(*(f"n{index}" for index in range(asking.MAX_STREAMERS + 1)))}
    assert "and this cluster has 2,001 and 0" in run("capacity", "-", file=file, code=2).stderr


@pytest.mark.long
async def test_a_running_cluster_takes_as_many_as_were_said_to_fit_and_not_one_more(tmp_path):
    async with running_up(tmp_path, "--signal-lost-after", "4m", "--offline-after", "4m30s") as server:
        operator = Operator(server, tmp_path)
        await operator.declare("", machines("a", slots=3, zone="x") + machines("b", slots=3, zone="y"), cameras(4))
        found = await operator.json("capacity", "--like-stream", "cam0", "--like-streamer", "a")
        assert (found["room"]["fit"], found["zones"]["additions"]["zones"]) == (2, {"x": 1, "y": 1})
        assert "did you mean 'cam0'?" in (await operator.run("capacity", "--like-stream", "cma0", code=1)).stderr
        for count, unmet in ((2, 0), (3, 1)):
            await operator.run("apply", "-", file={"streams": cameras(count, "more")})
            await operator.report("a")
            assert len((await operator.json("layout"))["unmet"]) == unmet
