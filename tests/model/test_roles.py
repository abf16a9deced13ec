from headend.model import roles
from headend.model.layout import Role
from headend.model.stream import Dvr, Stream
from headend.model.streamer import Kind


def demands(stream, has_dvr):
    specs = {role: roles.ROLES[role] for role in roles.COUNTED_ROLES}
    return [
        (role, count, spec.kind_in(has_dvr), spec.writes_in(has_dvr))
        for role, spec in specs.items()
        if (count := spec.wanted(stream, has_dvr))
    ]


def test_with_a_dvr_streamer_the_recorder_and_the_backups_write_there_and_are_placed_after_the_ingest():
    assert demands(Stream("cam", dvr=Dvr(backups=2)), has_dvr=True) == [
        (Role.INGEST, 1, Kind.STREAMER, False),
        (Role.DVR_RECORD, 1, Kind.DVR, True),
        (Role.DVR_BACKUP, 2, Kind.DVR, True),
    ]


def test_without_a_dvr_streamer_the_ingest_writes_and_backups_go_to_plain_streamers():
    assert demands(Stream("cam", dvr=Dvr(backups=1)), has_dvr=False) == [
        (Role.INGEST, 1, Kind.STREAMER, True),
        (Role.DVR_BACKUP, 1, Kind.STREAMER, True),
    ]


def test_a_stream_that_does_not_record_calls_for_an_ingest_alone():
    assert [role for role, *_ in demands(Stream("cam"), has_dvr=True)] == [Role.INGEST]


def test_a_role_is_promoted_only_to_one_that_is_placed_before_it():
    order = roles.COUNTED_ROLES.index
    promotions = [(held, role) for role, sources in roles.PROMOTED_FROM.items() for held in sources]
    assert promotions
    assert all(order(role) < order(held) for held, role in promotions)
