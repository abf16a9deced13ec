from headend.agent.hls import players
from headend.agent.reconcile.access import ClientKind, Request
from headend.agent.reconcile.paths import NOT_A_VIEWER
from headend.agent.reconcile.viewers import ViewerCount


def test_a_viewer_counts_while_its_connection_is_open_or_it_asks_for_playlists():
    count = ViewerCount()
    for name, client, query in [
        ("viewer", ClientKind.VIEWER, ""),
        ("waiting", ClientKind.VIEWER, ""),
        ("peer", ClientKind.PEER, ""),
        ("peer of an open stream", ClientKind.VIEWER, NOT_A_VIEWER),
        ("refused", None, ""),
    ]:
        count.note_connection(name, Request("read", "cam", query=query, protocol="rtsp"), client, 0)
    for identity in (1, 1, 2):
        count.note_player("cam", identity, 0)
    count.recount({"viewer", "peer", "peer of an open stream", "refused"}, 1)
    assert count.reported == {"cam": 3}
    count.note_player("cam", 1, 15)
    count.recount({"waiting"}, 21)
    assert count.reported == {"cam": 2}
    count.recount(set(), 40)
    assert (count.reported, count.protocols) == ({}, set())


def test_a_crowd_that_grows_by_ten_a_second_is_reported_a_few_times_and_exactly_in_the_end():
    count, reports = ViewerCount(), []
    for second in range(140):
        for identity in range(min(10 * second, 1_000)):
            count.note_player("cam", identity, second)
        count.recount(set(), second)
        if count.reported and reports[-1:] != [count.reported]:
            reports.append(count.reported)
    assert len(reports) <= 20
    assert reports[-1] == {"cam": 1_000}


def test_players_with_one_address_and_token_are_told_apart_and_share_their_segments_addresses():
    queries = [players.onward_query("index.m3u8", "token=t&viewer=copied") for _ in range(2)]
    assert len({players.identity("video.m3u8", query, "10.0.0.1") for query in queries}) == 2
    assert {players.onward_query("video.m3u8", query) for query in queries} == {"token=t"}
    assert players.identity("index.m3u8", "", "10.0.0.1") is players.identity("seg1.mp4", "", "10.0.0.1") is None
    assert players.identity("video.m3u8", "", "10.0.0.1") != players.identity("video.m3u8", "", "10.0.0.2")
