"""The routes that preview and save, called as the pages call them."""

import json
from base64 import b64encode
from uuid import uuid4

import grpc
import pytest

from headend.console.imports import MAX_IMPORT_BYTES
from headend.v1.inventory_pb2 import ApplyRequest, GetClusterRequest, ListStreamsRequest
from tests.console.driving import SOURCE, ask
from tests.support.video import declare

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def previewed(plane, edit, suffix=""):
    """Gives the preview, and the body that saves it."""
    status, text = await ask(plane.inventory, f"/console/api/preview{suffix}", edit)
    assert status == 200, text
    preview = json.loads(text)
    return preview, edit | {"etag": preview["etag"], "harm": preview["harm"], "request_id": str(uuid4())}


async def save(plane, body, suffix=""):
    return (await ask(plane.inventory, f"/console/api/save{suffix}", body))[0]


async def streams(plane, prefix):
    page = await plane.inventory.inventory.ListStreams(ListStreamsRequest(filter=f"name={prefix}*"))
    return {stream.name: stream for stream in page.streams}


async def revision(plane):
    return (await plane.inventory.inventory.GetCluster(GetClusterRequest())).revision


def upload(data, **options):
    return {"file": "cams.csv", "content": b64encode(data).decode(), **options}


async def test_every_kind_of_save_is_one_write_and_may_be_sent_again(plane):
    one, many = {"noun": "stream", "name": "again/a"}, {"noun": "stream", "names": ["again/b", "again/c"]}
    machine, mask = {"noun": "streamer", "name": "again"}, "rtsp://127.0.0.1:9/***"
    swapped = [{"url": mask, "replaces": index, "shown": mask} for index in (1, 0)]
    for edit, suffix in (
        (one | {"action": "create", "settings": {"sources": [SOURCE, f"{SOURCE}2"]}}, ""),
        (one | {"settings": {"sources": swapped, "dvr": True, "dvr.retention": "36 hours"}}, ""),
        (upload(f"name,url\nb,{SOURCE}b\nc,{SOURCE}c\n".encode(), prefix="again/"), "-import"),
        (many | {"add_labels": ["x"], "settings": {"disabled": True}}, ""),
        (many | {"action": "delete"}, ""),
        (machine | {"action": "create", "settings": {"kind": "KIND_EDGE"}}, ""),
        (machine | {"action": "delete"}, ""),
    ):
        _, body = await previewed(plane, edit, suffix)
        before = await revision(plane)
        assert [await save(plane, body, suffix) for _ in range(2)] == [200, 200], edit
        assert await save(plane, body | {"request_id": "another"}, suffix) in (400, 404, 412), edit
        assert await revision(plane) == before + 1, edit
    [left] = (await streams(plane, "again/")).values()
    assert (left.sources, left.dvr.retention.seconds) == ([f"{SOURCE}2", SOURCE], 36 * 3600)


async def test_an_edit_of_many_changes_none_if_one_was_edited_since_the_preview(plane):
    await declare(plane, streams=[{"name": "many/a"}, {"name": "many/b"}])
    many = {"noun": "stream", "names": ["many/a", "many/b"]}
    for title, edit in enumerate(({"action": "delete"}, {"add_labels": ["x"]})):
        _, body = await previewed(plane, many | edit)
        await declare(plane, streams=[{"name": "many/b", "title": str(title)}])
        assert await save(plane, body) == 412
    for more, code in (
        ({"delete_streams": [{"name": "many/a"}, {"name": "many/b", "etag": "1"}]}, grpc.StatusCode.ABORTED),
        ({"delete_streams": [{"name": "many/a"}, {"name": "many/c"}]}, grpc.StatusCode.NOT_FOUND),
        ({"delete_streams": [{"name": "many/a"}], "streams": [{"name": "many/a"}]}, grpc.StatusCode.INVALID_ARGUMENT),
    ):
        with pytest.raises(grpc.aio.AioRpcError) as refusal:
            await plane.inventory.inventory.Apply(iter([ApplyRequest(**more)]))
        assert refusal.value.code() is code
    assert [each.labels for each in (await streams(plane, "many/")).values()] == [[], []]


async def test_a_preview_shows_no_secret(plane):
    secrets = {"sources": ["rtsp://u:hunter2@127.0.0.1:9/x"], "play_token": "hunter2", "publish_key": "hunter2"}
    await declare(plane, streams=[{"name": "secret", **secrets, "source_options": {"referer": "http://a/?hunter2"}}])
    settings = {"sources": [SOURCE], "play_token": "new", "publish_key": "", "source_options.referer": ""}
    edit, _ = await previewed(plane, {"noun": "stream", "name": "secret", "settings": settings})
    imported, _ = await previewed(plane, upload(f"name,url\nsecret,{SOURCE}\n".encode()), "-import")
    assert (len(edit["differences"]), len(imported["differences"])) == (4, 1)
    assert "hunter2" not in json.dumps([edit, imported])


async def test_a_sheet_imports_alike_however_it_was_saved_and_names_nothing_of_the_server(plane, tmp_path):
    (tmp_path / "key").write_text("from the disk")
    sheet = f"Name;Title;URL\r\ngate;Tor Zürich;{SOURCE}\r\n"
    saved = [upload(sheet.encode(name)) for name in ("utf-8", "utf-8-sig", "utf-16")]
    for body in (*saved, upload(sheet.encode("cp1252"), encoding="cp1252")):
        preview, _ = await previewed(plane, body, "-import")
        assert [(row["name"], row["title"]) for row in preview["differences"]] == [("gate", "Tor Zürich")]

    literal = {"play_token": "{env: PATH}", "publish_key": f"{{file: {tmp_path / 'key'}}}"}
    options = {"prefix": "plain/", "set": [f"{key}={value}" for key, value in literal.items()]}
    _, body = await previewed(plane, saved[0] | options, "-import")
    assert await save(plane, body, "-import") == 200
    stream = (await streams(plane, "plain/"))["plain/gate"]
    assert {key: getattr(stream, key) for key in literal} == literal

    for body, says in (
        (upload(sheet.encode("cp1252")), "is not UTF-8 text"),
        (upload(b"PK\x03\x04"), "is a workbook"),
        (upload(b"x" * (MAX_IMPORT_BYTES + 1)), "larger than 750,000 bytes"),
        ({"file": str(tmp_path / "key")}, "is empty"),
        (upload(f"{sheet}yard;;ftp://x\r\n".encode()), "row 3, source"),
        (saved[0] | {"set": ["dvr.retention=soon"]}, "not a duration"),
        (saved[0] | {"set": "x"}, "set"),
        (saved[0] | {"content": "é"}, "base64"),
    ):
        status, text = await ask(plane.inventory, "/console/api/preview-import", body)
        assert (status, says in text) == (400, True), text
