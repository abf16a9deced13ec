"""The commands that read and change settings, against one `headend up` that asks for tokens."""

import stat
from pathlib import Path

import pytest
import pytest_asyncio

from headend.clusterfile import read_cluster
from headend.model import bounds
from headend.v1.inventory_pb2 import JoinRequest
from tests.cli.rig import Operator
from tests.support.ports import free_port
from tests.support.processes import HEADEND, running_up
from tests.support.programs import ROOT

pytestmark = pytest.mark.asyncio(loop_scope="module")

ADMIN = "admin-token-for-these-tests-only"
SECRET = {"sources": ["rtsp://viewer:hunter2@camera/main"], "play_token": "hunter2"}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def operator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings")
    (folder / "admin").write_text(ADMIN)
    flags = ("--signal-lost-after", "4m", "--offline-after", "4m30s", "--admin-token-file", folder / "admin")
    async with running_up(folder, *flags) as server:
        yield Operator(server, folder, ADMIN)


def taken(message):
    """The text of the file in which the message says that an edit is kept."""
    kept = Path(message.partition("kept in ")[2].partition(",")[0])
    text = kept.read_text()
    kept.unlink()
    return text


async def names(operator, noun, *terms):
    return [row["name"] for row in (await operator.json(noun, "list", *terms))[f"{noun}s"]]


async def test_lists_are_filtered_and_nothing_shows_a_secret_unless_asked(operator):
    streams = [{"name": "l/gate", "title": "Ворота 1", "dvr": {"backups": 1}, **SECRET}, {"name": "l/yard"}]
    await operator.declare("list", [{"name": "l1", "labels": ["gpu"], "limits": {"streams": 5}}], streams)
    assert await names(operator, "stream", "namespace=list") == ["l/gate", "l/yard"]
    assert (await operator.lines("stream", "list", "ворота"))[2:] == [
        "l/gate list unknown - 7d, 1 backup - rtsp://***@camera/*** Ворота 1"
    ]
    assert (await operator.lines("streamer", "list", "labels:gpu"))[2:] == ["l1 list streamer online 1/5 - - - - gpu"]
    assert (await operator.json("streamer", "get", "l1"))["status"]["archive_disks"] == 1
    for words in (["list"], ["list", "--json"], ["get", "l/gate"], ["get", "l/gate", "--json"]):
        assert "hunter2" not in (await operator.run("stream", *words)).output
    assert SECRET.items() <= (await operator.json("stream", "get", "l/gate", "--show-secrets")).items()


async def test_an_edit_that_would_do_harm_is_made_only_when_confirmed(operator):
    await operator.declare("edit", [{"name": "e1"}], [{"name": "cam", "dvr": {"retention": "30d"}, **SECRET}])
    await operator.report("e1", archives={"names": ["cam"]})
    before = await operator.json("stream", "get", "cam", "--show-secrets")
    for noun, name, setting in (
        ("stream", "cam", "dvr.retention=3d"),
        ("stream", "cam", "disabled=true"),
        ("streamer", "e1", "limits.streams=0"),
    ):
        assert (await operator.json(noun, "edit", name, "--set", setting, "--dry-run"))["warnings"]
        refused = await operator.run(noun, "edit", name, "--set", setting, code=2)
        assert "warning: " in refused.stderr
        assert "--yes" in refused.stderr
    assert ("cam", "e1", "ingest") in await operator.layout()

    assert (await operator.lines("stream", "edit", "cam", "--set", "title=Gate"))[0] == "cam: changed title"
    assert (await operator.lines("stream", "edit", "cam", "--set", "title=Gate"))[0] == "cam: changed nothing"
    assert await operator.json("stream", "get", "cam", "--show-secrets") == before | {"title": "Gate"}
    await operator.run("streamer", "edit", "e1", "--set", "limits.streams=0", "--yes")
    assert ("cam", "e1", "ingest") not in await operator.layout()


async def test_with_no_placement_to_ask_an_edit_is_not_taken_to_be_harmless(operator):
    await operator.declare("blind", [], [{"name": "blind"}])
    edit = ("stream", "edit", "blind", "--set", "priority=1", "--placement", f"127.0.0.1:{free_port()}")
    assert "what would follow is not known" in (await operator.run(*edit, code=2)).stderr
    assert (await operator.json(*edit, "--yes"))["planned"] is False
    assert (await operator.json("stream", "get", "blind"))["priority"] == 1


async def test_an_edit_by_hand_is_stored_or_else_kept_and_never_undoes_someone_elses(operator):
    await operator.declare("hand", [], [{"name": "hand", "title": "old", **SECRET}])

    async def by_hand(editor, code=0):
        done = await operator.run("stream", "edit", "hand", env={"VISUAL": editor}, code=code)
        return done.output + taken(done.stderr) if code else done.stdout

    assert "changed title\n" in await by_hand("sed -i s/old/new/")
    assert "did you mean 'title'" in await by_hand("sed -i s/title/titel/", code=2)
    assert "must list only hand" in await by_hand("sed -i 's/name: hand/name: foot/'", code=2)
    other_editor = f"{HEADEND} stream edit hand --set title=theirs --yes >/dev/null && sed -i s/new/mine/"
    printed = await by_hand(other_editor, code=1)
    assert "someone changed it meanwhile" in printed
    assert "title: mine" in printed
    assert (await operator.json("stream", "get", "hand"))["title"] == "theirs"


async def test_a_delete_always_asks_and_a_mistyped_name_deletes_none(operator):
    await operator.declare("gone", [{"name": "g1"}], [{"name": "g/1", **SECRET}, {"name": "g/2"}, {"name": "g/3"}])
    await operator.run("stream", "delete", "g/2", code=2)
    await operator.run("stream", "delete", "g/1", "g/4", "--yes", code=1)
    assert "remove g/1 g1 ingest stream_removed" in await operator.lines("stream", "delete", "g/1", "--dry-run")
    assert await names(operator, "stream", "namespace=gone") == ["g/1", "g/2", "g/3"]
    assert (await operator.json("stream", "delete", "g/1", "g/2", "g/1", "--yes"))["deleted"] == ["g/1", "g/2"]
    await operator.run("streamer", "delete", "g1", "--yes")
    assert await names(operator, "stream", "namespace=gone") == ["g/3"]
    assert await names(operator, "streamer", "namespace=gone") == []


async def test_an_export_of_several_pages_is_applied_with_prune_and_changes_nothing(operator, tmp_path):
    await operator.run("apply", str(ROOT / "examples/two-sites.yaml"))
    await operator.declare("many", [], [{"name": f"many/{index}"} for index in range(1_001)])
    await operator.run("export", "--output", str(saved := tmp_path / "all.yaml"))
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert set(read_cluster(ROOT / "examples/two-sites.yaml").streams) < set(read_cluster(saved).streams)
    for text in (saved.read_text(), (await operator.run("export", "--json")).stdout):
        applied = await operator.json("apply", "-", "--prune", file=text)
        for noun in ("streams", "streamers"):
            assert [outcome for outcome, count in applied[noun].items() if count] == ["unchanged"]


async def test_a_read_only_token_lists_but_is_given_no_export_with_the_passwords_missing(operator, tmp_path):
    reader = {"HEADEND_TOKEN": (await operator.json("token", "create", "read-only"))["secret"]}
    await operator.run("stream", "list", "namespace=list", env=reader)
    (saved := tmp_path / "all.yaml").write_text("the last good one")
    assert "only an admin" in (await operator.run("export", "--output", str(saved), env=reader, code=1)).stderr
    assert saved.read_text() == "the last good one"


async def test_an_import_is_all_or_nothing_and_asks_before_it_changes_a_stream(operator):
    sheet = "Camera;URL\nВход;rtsp://h/1\nДвор;rtsp://h/2\n"
    command = ("import", "-", "--prefix", "i/", "--set", "namespace=import")
    refused = await operator.run(*command, file=sheet + "Bad;h/3\n", code=2)
    assert "row 4, source" in refused.stderr
    assert "2 i/vkhod created Вход" in await operator.lines(*command, "--dry-run", file=sheet)
    assert await names(operator, "stream", "namespace=import") == []
    assert (await operator.json(*command, "--skip-invalid", file=sheet + "Bad;h/3\n"))["skipped"] == [4]

    await operator.run("stream", "edit", "i/dvor", "--set", "dvr.retention=90d")
    assert (await operator.lines(*command, file=sheet))[0] == "streams: 0 created, 0 updated, 2 unchanged"
    renamed = sheet.replace("Двор", "Сад")
    assert "i/dvor" in (await operator.run(*command, file=renamed, code=2)).stderr
    await operator.run(*command, "--yes", file=renamed)
    stored = await operator.json("stream", "get", "i/dvor")
    assert (stored["title"], stored["dvr"]["retention"]) == ("Сад", "90d")
    assert await names(operator, "stream", "namespace=import") == ["i/dvor", "i/vkhod"]


async def test_a_playlists_options_are_stored_shown_without_a_session_exported_and_cleared_by_an_apply(operator):
    playlist = '#EXTINF:-1 tvg-id="a" tvg-chno="07",One\nhttp://h/1|Referer=https://tv.example/?session=hush\n'
    playlist += '#EXTINF:-1 tvg-id="a",One SD\nhttp://h/2\n'
    command = ("import", "-", "--name", "tv/{title}", "--fallbacks", "--set", "namespace=playlist")
    await operator.run(*command, file=playlist)
    await operator.run("stream", "edit", "tv/one", "--set", "source_options.rtsp_transport=udp")
    shown = await operator.json("stream", "get", "tv/one")
    assert shown["source_options"]["referer"] == "https://tv.example/?***"
    (exported,) = [stream for stream in (await operator.json("export"))["streams"] if stream["name"] == "tv/one"]
    assert exported["sources"] == ["http://h/1", "http://h/2"]
    assert exported.pop("source_options") == {"referer": "https://tv.example/?session=hush", "rtsp_transport": "udp"}
    await operator.run("apply", "-", file={"streams": [exported]})
    shown = await operator.json("stream", "get", "tv/one")
    assert (shown["source_options"]["rtsp_transport"], shown["channel"]["number"]) == (None, "07")


async def test_an_import_of_bare_urls_with_one_changed_address_updates_that_stream(operator):
    command = ("import", "-", "--prefix", "bare/", "--set", "namespace=bare", "--yes")
    await operator.run(*command, file="url\nrtsp://a/1\nrtsp://b/1\n")
    again = await operator.json(*command, file="url\nrtsp://a/1\nrtsp://c/1\n")
    assert [(row["stream"], row["outcome"]) for row in again["streams"]] == [
        ("bare/a", "unchanged"),
        ("bare/b", "updated"),
    ]


async def test_the_preview_of_approving_a_streamer_that_joined_shows_its_work_and_that_of_an_apply_does_not(operator):
    joining = (await operator.json("token", "create", "join"))["secret"]
    request = JoinRequest(streamer="joined", secret="a-machine's-own-token")
    await operator.server.inventory.Join(request, metadata=[("authorization", f"Bearer {joining}")])
    await operator.declare("join", [{"name": "joined"}], [{"name": "j", "sources": ["rtsp://camera/main"]}])
    file = {"streamers": [{"name": "joined", "namespace": "join"}]}
    assert (await operator.json("apply", "-", "--dry-run", file=file))["changes"] == []
    preview = await operator.json("streamer", "edit", "joined", "--set", "approved=true", "--dry-run")
    assert [(row["stream"], row["streamer"]) for row in preview["changes"]] == [("j", "joined")]


async def test_streams_are_listed_a_page_at_a_time_also_by_state(operator):
    streams = [{"name": f"p/{number}", "disabled": number % 2 == 0} for number in range(5)]
    await operator.declare("paged", [], streams)
    for terms, total, pages in (((), 5, ["01", "23", "4"]), (("state=disabled",), None, ["02", "4"])):
        command, token = ("stream", "list", "namespace=paged", *terms, "--page-size", "2"), ""
        for wanted in pages:
            page = await operator.json(*command, "--page-token", token)
            listed = [f"p/{number}" for number in wanted]
            assert [row["name"] for row in page["streams"]] == [row["stream"] for row in page["health"]] == listed
            assert page["total_size"] == total
            token = page["next_page_token"]
        assert not token
    first, *_, last = await operator.lines("stream", "list", "namespace=paged", "--page-size", "3")
    assert first == "3 of 5 streams"
    assert (await operator.lines("stream", "list", "namespace=paged", *last.split()[-2:]))[0] == "2 of 5 streams"
    assert "page_token" in (await operator.run("stream", "list", *last.split()[-2:], code=2)).stderr


async def test_an_export_that_apply_would_refuse_is_written_with_a_warning(operator, monkeypatch):
    await operator.declare("large", [], [{"name": "large/cam"}])
    whole = await operator.run("export")
    assert not whole.stderr
    monkeypatch.setattr(bounds, "MAX_FILE_BYTES", len(whole.stdout_bytes) - 1)
    warned = await operator.run("export")
    assert warned.stdout == whole.stdout
    assert "more than apply takes" in warned.stderr
