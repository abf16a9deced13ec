from headend.agent.reconcile.deletion_guard import DeletionGuard


def allowed_seconds(interval=1, **phases):
    """Each phase is the seconds in which the agent asks, and is named for how things stand."""
    guard = DeletionGuard(0)
    return [
        now
        for word, seconds in phases.items()
        for now in seconds
        if guard.allows_deletion(
            now, connected=word == "connected", duplicate=word == "duplicate", report_interval=interval
        )
    ]


def test_a_saved_config_deletes_only_once_the_control_plane_has_had_ten_minutes_to_answer():
    assert allowed_seconds(down=range(602)) == [600, 601]


def test_an_agent_that_was_accepted_goes_on_deleting_through_an_outage():
    assert allowed_seconds(connected=range(7), down=range(7, 9)) == [5, 6, 7, 8]


def test_a_duplicate_deletes_nothing_before_it_is_detected_or_however_long_it_waits():
    assert allowed_seconds(connected=range(5), duplicate=range(5, 2000)) == []


def test_the_wait_outlasts_duplicate_detection_when_reports_are_far_apart():
    assert allowed_seconds(20, connected=range(50), duplicate=range(50, 70)) == []
    assert allowed_seconds(20, connected=range(62)) == [60, 61]


def test_an_agent_that_wakes_from_a_pause_does_not_trust_the_config_that_it_had():
    assert allowed_seconds(connected=[*range(6), *range(9000, 9006)]) == [5, 9005]


def test_an_agent_is_in_touch_only_once_a_new_connection_has_had_time_to_bring_its_holds():
    guard, in_touch = DeletionGuard(0), []
    for now in range(16):
        guard.allows_deletion(now, connected=now not in (7, 8), duplicate=False, report_interval=1)
        in_touch += [now] * guard.in_touch
    assert in_touch == [5, 6, 14, 15]
