"""Which streamer tests a source, and who can open its ticket."""

import pytest

from headend.model.urls import redacted_source
from headend.renderer.inputs import Layout, machine_of
from headend.renderer.source_tests import TICKET_SECONDS, create_source_test, open_ticket
from headend.rpc.refusal import RefusalError
from headend.v1.renderer_pb2 import CreateSourceTestRequest
from headend.v1.stream_pb2 import Stream
from headend.v1.streamer_pb2 import Streamer

SECRET, NOW, SOURCE = b"secret", 1_900_000_000, "rtsp://admin:hunter22@camera.test/1"


def streamer(name, *, online=True, released=False, **settings):
    endpoints = {"archive_url": f"http://{name}:1"} | ({} if released else {"view_url": f"http://{name}:1/v1/view"})
    status = {"connection": "CONNECTION_ONLINE" if online else "CONNECTION_OFFLINE", "endpoints": endpoints}
    return Streamer(name=name, status=status, **settings)


def create(*streamers, stored=None, source=SOURCE, **fields):
    machines = {each.name: machine_of(each) for each in streamers}
    return create_source_test(CreateSourceTestRequest(source=source, **fields), stored, machines, SECRET, NOW)


def test_only_a_streamer_that_could_ingest_the_stream_is_chosen():
    unfit = [
        streamer("a", labels=["lan"], namespace="west"),
        streamer("b", labels=["lan"], kind="KIND_EDGE"),
        streamer("c", labels=["lan"], approved=False),
        streamer("d"),
        streamer("e", labels=["lan"], online=False),
        streamer("f", labels=["lan"], released=True),
        streamer("g", labels=["lan"], cordoned=True),
    ]
    assert create(*unfit, streamer("z", labels=["lan"]), labels=["required_lan"]).streamer == "z"


@pytest.mark.parametrize(
    ("only", "cause"),
    [
        (streamer("a", released=True), "such as a, run an agent that is too old"),
        (streamer("a", online=False), "such as a, is online"),
        (streamer("a", namespace="west"), "no approved streamer fits"),
    ],
)
def test_it_says_why_no_streamer_can_test(only, cause):
    with pytest.raises(RefusalError, match=cause):
        create(only)


def test_a_ticket_hides_the_source_and_opens_for_its_streamer_alone_and_for_a_minute():
    ticket = create(streamer("a")).ticket
    assert "hunter22" not in ticket
    assert open_ticket(ticket, "a", SECRET, NOW + 1).source == SOURCE
    for wrong in [(ticket, "b", SECRET, NOW), (ticket, "a", b"other", NOW), ("é", "a", SECRET, NOW)]:
        with pytest.raises(RefusalError):
            open_ticket(*wrong)
    with pytest.raises(RefusalError, match="expired"):
        open_ticket(ticket, "a", SECRET, NOW + TICKET_SECONDS + 1)


def test_a_stored_source_is_tested_on_its_ingest_with_the_password_that_the_form_hides():
    stored = Stream(name="cam", sources=[SOURCE]), Layout(ingest="b")
    test = create(streamer("a"), streamer("b"), stored=stored, source=redacted_source(SOURCE))
    assert open_ticket(test.ticket, "b", SECRET, NOW).source == SOURCE


@pytest.mark.parametrize("source", ["", "publish://", "file:///tmp/clip.mp4", redacted_source(SOURCE)])
def test_a_source_that_cannot_be_tried_is_refused(source):
    with pytest.raises(RefusalError, match=r"^source: "):
        create(streamer("a"), source=source)
