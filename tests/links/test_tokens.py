"""Links as portals sign them, and as others would forge them."""

from datetime import UTC, datetime, timedelta

import jwt
import pytest

from headend.links import Link, Range, Scope, key_id, link_refusal, live_refusal, sign, signing_key, verify
from headend.model.bounds import MAX_NAME_LENGTH

KEY, OTHER_KEY = signing_key(b"secret"), signing_key(b"another cluster")
NOW = datetime(2030, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
LATER = int((NOW + HOUR).timestamp())
RANGE = Range(NOW - 2 * HOUR + timedelta(microseconds=123_456), NOW - HOUR)


def portal(claims, key=KEY, **headers):
    return jwt.encode({"sub": "cam", "exp": LATER} | claims, key.pem(), "ES256", headers)


def refusal(token, wanted=Scope.LIVE, now=NOW):
    refused = link_refusal("cam", [KEY.public], token, wanted, now)
    return refused and refused.message


def test_a_secret_always_gives_the_same_key_since_portals_hold_it():
    assert key_id(KEY.public) == "e6c217d7"


@pytest.mark.parametrize(
    ("scope", "opens"),
    [(Scope.LIVE, "y-----"), (Scope.ARCHIVE, "yyyyyy"), (RANGE, "--y---")],
)
def test_a_link_opens_its_scope_and_no_more(scope, opens):
    tick, token = timedelta(microseconds=1), sign(Link("cam", NOW + HOUR, scope), KEY)
    beyond = [Range(RANGE.start - tick, RANGE.end), Range(RANGE.start, RANGE.end + tick), Range(RANGE.start)]
    wanted = [Scope.LIVE, Scope.ARCHIVE, RANGE, *beyond]
    assert "".join("-" if refusal(token, each) else "y" for each in wanted) == opens


def test_a_link_that_was_let_in_is_refused_from_the_moment_that_it_expires():
    token = portal({})
    assert refusal(token, now=NOW + HOUR - timedelta(microseconds=1)) is None
    assert "expired at 2030-01-01T01:00:00Z" in refusal(token, now=NOW + HOUR)


def test_a_portal_may_leave_out_the_key_id_and_add_claims_of_its_own():
    token = portal({"iat": LATER, "aud": "tv", "iss": "portal", "jti": 7, "customer": 1, "from": 10, "to": 20.5})
    assert verify(token, "cam", [KEY.public], NOW).scope.end == datetime.fromtimestamp(20.5, UTC)


def test_the_key_id_chooses_among_the_keys():
    token = sign(Link("cam", NOW + HOUR), KEY)
    assert verify(token, "cam", [OTHER_KEY.public, KEY.public], NOW) == Link("cam", NOW + HOUR)


@pytest.mark.parametrize(
    ("token", "says"),
    [
        ("", "needs a link"),
        ("ticket", "not signed"),
        ("é.\ud800.", "not signed"),
        ("x" * 3_000, "longer than"),
        (portal({})[:-8], "not signed"),
        (portal({}, OTHER_KEY), "not signed"),
        (portal({}, OTHER_KEY, kid=key_id(KEY.public)), "not signed"),
        (jwt.encode({"sub": "cam", "exp": LATER}, None, "none"), "not signed"),
        (jwt.encode({"sub": "cam", "exp": LATER}, KEY.public, "HS256"), "not signed"),  # what a streamer could make
        (portal({"sub": "cam/2"}), "another stream"),
        (portal({"sub": ["cam"]}), "another stream"),
        (portal({"exp": None}), "claim exp"),
        (portal({"exp": LATER * 1_000}), "claim exp"),
        (portal({"exp": float("nan")}), "claim exp"),
        (portal({"nbf": LATER - 1}), "not valid before"),
        (portal({"scope": ["live"]}), "scope must be"),
        (portal({"scope": "range", "from": 1}), "claim to"),
        (portal({"scope": "archive", "from": 1, "to": 2}), "only with the scope range"),
    ],
    ids=lambda value: value if " " in value else "",
)
def test_what_is_no_link_is_refused_with_the_cause(token, says):
    assert says in refusal(token)


def test_live_video_is_opened_by_the_play_token_or_a_link_and_is_open_without_a_play_token():
    def status(play_token, token):
        refused = live_refusal("cam", [KEY.public], play_token, token, NOW)
        return refused and refused.status

    assert [status("t", token) for token in ("t", portal({}), "", "u")] == [None, None, 401, 403]
    assert [status("", token) for token in ("", "u")] == [None, None]


def test_any_name_with_its_link_fits_an_srt_stream_id():
    for name in ("n" * length for length in (100, 101, MAX_NAME_LENGTH)):
        token = sign(Link(name, NOW + HOUR, Scope.ARCHIVE), KEY)
        assert len(f"read:{name}:viewer:{token}") <= 512
        assert link_refusal(name, [KEY.public], token, Scope.LIVE, NOW) is None
        assert "another stream" in link_refusal(name[1:], [KEY.public], token, Scope.LIVE, NOW).message
