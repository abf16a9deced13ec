"""Which details of a report are accepted, and which changes of them are published."""

import pytest

from headend.client.report_limits import fit_details
from headend.inventory.api.report_checks import check_report
from headend.inventory.heartbeats.status import is_significant, merge_reports, next_status
from headend.rpc.refusal import RefusalError
from headend.v1.inventory_pb2 import ReportStatusRequest
from headend.v1.streamer_pb2 import Limits, StreamerStatus

VIDEO = {"codec": "H.264", "width": 1920, "height": 1080, "fps": 25, "keyframe_interval_seconds": 2}


def report(video=(), count=1, **more):
    entry = {"role": "ROLE_INGEST", "media": {"video": VIDEO | dict(video)}} | more
    return ReportStatusRequest(streamer="a", streams={"entries": [entry | {"name": f"c{n}"} for n in range(count)]})


@pytest.mark.parametrize(
    ("later", "published"),
    [
        (report({"fps": 23.9, "keyframe_interval_seconds": 2.4}), False),
        (report({"fps": 12}), True),
        (report({"keyframe_interval_seconds": 8}), True),
        (report({"height": 720}), True),
        (report(processing={}), True),
        (report(not_recording=True), True),
        (report(warnings=[{"code": "slow_reader"}]), True),
        (ReportStatusRequest(config_error="the disk is full"), True),
    ],
)
def test_a_fact_is_published_and_a_wobble_is_not(later, published):
    status = next_status(StreamerStatus(), ReportStatusRequest(), report())
    assert is_significant(status, later, Limits()) is published


def test_a_report_without_a_config_error_takes_it_back():
    failed, plain = ReportStatusRequest(config_error="the disk is full"), ReportStatusRequest()
    status = next_status(StreamerStatus(), plain, failed)
    assert is_significant(status, plain, Limits())
    assert next_status(status, merge_reports(failed, plain), plain).config_error == ""


@pytest.mark.parametrize(
    "oversized",
    [
        report({"codec": "x" * 33}),
        report({"fps": float("nan")}),
        report(media={"audio": [{"codec": "AAC"}] * 17}),
        report(warnings=[{"code": "a"}] * 9),
        report(warnings=[{"code": "a", "cure": "x" * 501}]),
        report(count=1000, warnings=[{"code": "a", "message": "x" * 500}]),
    ],
)
def test_details_that_inventory_would_refuse_are_cut_down_by_the_client(oversized):
    with pytest.raises(RefusalError):
        check_report(oversized)
    count = len(oversized.streams.entries)
    fit_details(oversized.streams)
    check_report(oversized)
    assert len(oversized.streams.entries) == count
