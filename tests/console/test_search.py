"""What people type in a search box."""

import pytest

from headend.console.search import STREAM_FIELDS, STREAMER_FIELDS, search_terms
from headend.model.search_text import folded
from headend.rpc.refusal import RefusalError


@pytest.mark.parametrize(
    ("typed", "terms"),
    [
        ('"Lobby door" east', [("", "Lobby door"), ("", "east")]),
        ("“Lobby door”", [("", "Lobby door")]),
        ('"Lobby do', [("", "Lobby do")]),
        ("namespace: east", [("namespace", "east")]),
        ("Namespace = east", [("namespace", "east")]),
        ("namespace:", [("namespace", "")]),
        ("namespace: label:gpu", [("namespace", ""), ("labels", "gpu")]),
        ('label:"gpu" gate', [("labels", "gpu"), ("", "gate")]),
        ("connection:signal lost", [("connection", "signal_lost")]),
        ("connection: Signal-Lost rack", [("connection", "signal_lost"), ("", "rack")]),
        ("state:off the air", [("state", "off_air")]),
        ("12:30 filename:x", [("", "12:30"), ("", "filename:x")]),
    ],
)
def test_a_search_is_read_as_it_was_meant(typed, terms):
    assert search_terms(typed, {*STREAM_FIELDS, *STREAMER_FIELDS}) == terms


def test_a_field_of_the_other_list_says_where_it_works():
    with pytest.raises(RefusalError, match="Fleet page"):
        search_terms("kind:edge", STREAM_FIELDS)


def test_latin_letters_lose_their_accents_and_other_scripts_keep_their_letters():
    assert folded("Zürich Łódź İzmir Straße Tromsø") == "zurich lodz izmir strasse tromso"
    assert folded("Zu\u0308rich") == "zurich"
    assert folded("Ворота 門") == "ворота 門"
