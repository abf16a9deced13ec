from headend.agent.core.clearance import Clearance


def granted(*moments):
    clearance = Clearance(0)
    return [clearance.granted(now, heard=word == "heard", duplicate=word == "duplicate") for now, word in moments]


def test_a_saved_config_deletes_only_once_the_control_plane_has_had_ten_minutes_to_answer():
    assert granted((0, "down"), (599, "down"), (600, "down")) == [False, False, True]


def test_an_agent_that_was_accepted_goes_on_deleting_through_an_outage():
    assert granted((1, "heard"), (5, "heard"), (6, "heard"), (7, "down")) == [False, False, True, True]


def test_a_duplicate_deletes_nothing_on_probation_or_however_long_it_waits():
    assert granted((1, "heard"), (4, "heard"), (5, "duplicate"), (9999, "duplicate")) == [False] * 4
