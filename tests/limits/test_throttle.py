"""The throttle at its real figures, on a clock that the test moves."""

from contextlib import ExitStack

import pytest

from headend.access import throttle as limits
from headend.access.throttle import Throttle, address_of
from headend.rpc.refusal import RefusalError
from headend.v1.inventory_pb2 import CreateStreamRequest, ReportStatusRequest
from headend.v1.renderer_pb2 import WatchConfigRequest


def passes(throttle, caller, method, request=None):
    try:
        with throttle.admit(caller, f"/headend.v1.Service/{method}", request):
            return True
    except RefusalError:
        return False


def test_a_fleet_of_5000_behind_one_address_watches_and_reports_through_a_flood_from_that_address():
    now = 0.0
    throttle = Throttle(lambda: now)
    reports = [ReportStatusRequest(streamer=f"m{n}") for n in range(5000)]
    with ExitStack() as stack:
        for report in reports:
            stack.enter_context(throttle.admit("nat", "WatchConfig", WatchConfigRequest(streamer=report.streamer)))
        assert sum(passes(throttle, "nat", "CreateStream") for _ in range(25_000)) == limits.CALLS_BURST
        for _ in range(3):
            assert all(passes(throttle, "nat", "ReportStatus", report) for report in reports)
        assert passes(throttle, "elsewhere", "CreateStream")
        now += 1
        assert sum(passes(throttle, "nat", "CreateStream") for _ in range(2000)) == limits.CALLS_PER_SECOND


def test_one_streamers_flood_uses_up_nothing_of_its_neighbours():
    throttle, loud = Throttle(lambda: 0), ReportStatusRequest(streamer="loud")
    calls = range(limits.FLEET_CALLS_BURST + 1)
    assert sum(passes(throttle, "nat", "ReportStatus", loud) for _ in calls) == limits.REPORTS_BURST
    assert passes(throttle, "nat", "ReportStatus", ReportStatusRequest(streamer="quiet"))


def test_watches_are_limited_by_caller_and_in_all_and_an_ended_one_frees_its_place():
    throttle = Throttle(lambda: 0)
    another = WatchConfigRequest(streamer="another")
    with ExitStack() as stack:
        for caller in "ab":
            for n in range(limits.MAX_CONFIG_WATCHES_PER_CALLER):
                stack.enter_context(throttle.admit(caller, "WatchConfig", WatchConfigRequest(streamer=f"m{n}")))
            assert not passes(throttle, caller, "WatchConfig", another)
        with pytest.raises(RefusalError, match="on this server: the limit is 40,000"):
            stack.enter_context(throttle.admit("c", "WatchConfig", another))
    assert passes(throttle, "a", "WatchConfig", another)


def test_large_requests_share_a_budget_that_small_ones_and_reports_do_not_need():
    throttle, large = Throttle(lambda: 0), CreateStreamRequest(request_id="a" * 3 * 2**20)
    with throttle.admit("a", "CreateStream", large), throttle.admit("a", "CreateStream", large):
        assert not passes(throttle, "a", "CreateStream", large)
        assert passes(throttle, "b", "CreateStream", large)
        assert passes(throttle, "a", "CreateStream", CreateStreamRequest())
        assert passes(throttle, "a", "ReportStatus", ReportStatusRequest(lists_version=large.request_id))


def test_a_new_connection_is_not_a_new_caller():
    assert address_of("ipv6:%5B::1%5D:5000") == address_of("ipv6:%5B::1%5D:5001") != address_of("ipv4:127.0.0.1:5000")
