"""The forms' fields against the protos, and what a mask that comes back from a page stands for."""

import re

import pytest

from headend.console.edits import MAX_SELECTED
from headend.console.imports import MAX_IMPORT_BYTES
from headend.console.settings import set_all, setting_paths, unmasked_source
from headend.model.errors import InvalidError
from headend.v1.stream_pb2 import Stream
from headend.v1.streamer_pb2 import Streamer
from tests.support.programs import ROOT

PAGES = ROOT / "services/headend/console/pages"
STORED = ["rtsp://admin:p%40ss@cam:554/main?key=k", "rtsp://admin:other@cam:554/sub"]
MASK = "rtsp://***@cam:554/***"


@pytest.mark.parametrize("message", [Stream, Streamer])
def test_every_setting_in_the_protos_has_a_field_in_the_form(message):
    script = (PAGES / "fields.js").read_text()
    form = re.search(rf"const {message.__name__.upper()} = \[(.*?)\n\];", script, re.S)[1]
    form = re.sub(r"\b(NAMESPACE|LABELS),", lambda name: re.search(rf"const {name[1]} = .*", script)[0], form)
    fields = re.findall(r'field\(\s*"([\w.]+)"', form)
    assert {"name", *setting_paths(message.DESCRIPTOR)} - set(fields) == set()


def test_the_pages_state_the_servers_limits():
    assert f"MAX_IMPORT_BYTES = {MAX_IMPORT_BYTES:_};" in (PAGES / "import.js").read_text()
    assert f"MAX_SELECTED = {MAX_SELECTED:_};" in (PAGES / "selection.js").read_text()


@pytest.mark.parametrize(
    ("typed", "index", "saved"),
    [
        (MASK, 0, STORED[0]),
        (f" {MASK} ", 1, STORED[1]),
        ("rtsp://***@new:8554/***", 0, "rtsp://admin:p%40ss@new:8554/main?key=k"),
        ("rtsp://root:fresh@cam:554/***", 1, "rtsp://root:fresh@cam:554/sub"),
        ("rtsp://***@cam:554/third", 1, "rtsp://admin:other@cam:554/third"),
        ("udp://@239.0.0.1:5000", 0, "udp://@239.0.0.1:5000"),
    ],
)
def test_a_masked_login_or_path_keeps_its_stored_value(typed, index, saved):
    assert unmasked_source({"url": typed, "replaces": index, "shown": MASK}, STORED) == saved


@pytest.mark.parametrize(
    "settings",
    [
        {"sources": [MASK]},
        {"sources": [{"url": MASK, "replaces": None}]},
        {"sources": [{"url": "rtsp://admin:***@cam:554/***", "replaces": 0, "shown": MASK}]},
        {"sources": [{"url": f"{MASK}2", "replaces": 0, "shown": MASK}]},
        {"play_token": "***2"},
        {"publish_key": "***"},
        {"source_options.referer": "https://other/?***"},
    ],
)
def test_a_mask_that_stands_for_nothing_is_refused(settings):
    stream = Stream(sources=STORED, play_token="secret", source_options={"referer": "https://site/?session=1"})
    with pytest.raises(InvalidError, match="in place of a hidden part"):
        set_all(stream, settings)


def test_a_source_that_someone_else_replaced_is_not_taken_for_the_one_that_was_shown():
    for index in (0, 1):
        with pytest.raises(ValueError, match="changed by someone else"):
            unmasked_source({"url": MASK, "replaces": index, "shown": MASK}, ["rtsp://u:p@elsewhere/x"])
